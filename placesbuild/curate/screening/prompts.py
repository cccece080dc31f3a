"""The sentences that the image-text model chooses among."""

import re

from placesbuild.categories import Category

# What a search brings besides the thing asked for. They are broad on purpose: a narrow one, such as
# "hotel room", would take good images from a category next to it.
_OTHER_THINGS = """
    person's face, group of people, person posing, baby, athlete playing sport, musician on stage,
    dog, cat, bird, farm animal, wild animal, insect, fish, flower, plate of food, drink,
    car, motorcycle, aircraft, boat, train, machine, gadget, tool, toy, piece of clothing, statue, sign,
    product on a white background, close-up of an object, texture,
    bedroom, bathroom, kitchen, living room, office, classroom, restaurant, shop interior, museum, corridor,
    gym, factory, theater, church, airport terminal, house exterior, city street, skyscraper, highway, bridge, ruin,
    stadium, playground, swimming pool, garden, forest, field, mountain, desert, beach, lake, snowy landscape, sky
"""
OTHER_THINGS = tuple(thing.strip() for thing in _OTHER_THINGS.split(","))
NOT_PHOTOGRAPHS = (
    "drawing",
    "painting",
    "cartoon",
    "clip art illustration",
    "logo",
    "map",
    "floor plan",
    "diagram",
    "chart",
    "screenshot",
    "page of text",
    "poster",
)

_INSIDE_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")


def phrase(category: Category) -> str:
    """`TallBuilding` is `tall building`."""
    return " ".join(re.split(r"[\s_/]+", _INSIDE_CAMEL_CASE.sub(" ", category.phrase or category.name))).lower()


def photograph_of(thing: str) -> str:
    return f"a photo of {_with_article(thing)}."


def picture_that_is(kind: str) -> str:
    return f"{_with_article(kind)}."


def _with_article(words: str) -> str:
    return f"{'an' if words.startswith(tuple('aeiou')) else 'a'} {words}"
