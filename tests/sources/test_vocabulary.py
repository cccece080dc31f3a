import re

import pytest

from placesbuild import manifests
from placesbuild.categories import Category
from placesbuild.collect.vocabulary import load_adjectives, load_categories
from placesbuild.errors import PlacesbuildError, UsageError


def names(spec):
    return [category.name for category in load_categories(spec)]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "my, list.txt").write_text(text, encoding="utf-8")
        return str(tmp_path / "my, list.txt")

    return save


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("places205", "categoryIndex_places205.txt"),
        ("places205", "IndoorOutdoor_places205.csv"),
        ("Places365", "categories_places365.txt"),
        ("places365", "IO_places365.txt"),
        ("SUN-397", "sun397_ClassName.txt"),
    ],
)
def test_built_in_categories_are_the_published_ones_in_order(name, file, data):
    published = re.findall(r"^/[a-z]/([^\s']+)", (data / "lists" / file).read_text(), re.MULTILINE)
    assert len(published) == int(name[-3:])
    assert names(name) == published
    assert load_categories(data / "lists" / file) == load_categories(name)


def test_every_built_in_category_is_described():
    categories = load_categories(list(manifests.bundled("categories", ".txt")))
    assert all(category.definition and category.indoor is not None for category in categories)
    assert not any(re.search("[/_]", category.phrase) for category in categories)
    assert load_categories("/c/church/indoor")[0].phrase == "church interior"


def test_the_other_published_lists_load(data):
    lists = data / "lists"
    assert len(load_adjectives(lists / "adjectives_download.csv")) == 696
    assert len(load_adjectives(lists / "labels_sunattribute.txt")) == 102
    objects = load_categories(lists / "synset_words.txt")
    assert (len(objects), objects[2].name) == (1000, "great white shark")
    assert [category.name for category in objects if category.phrase == "crane"] == ["crane", "crane n03126707"]
    for file, scenes in (("categories_hybrid1365.txt", "places365"), ("categoryIndex_hybridCNN.csv", "places205")):
        hybrid = load_categories(lists / file)
        assert hybrid[:3] == objects[:3]
        assert {category.phrase for category in load_categories(scenes)} <= {category.phrase for category in hybrid}


def test_adjectives():
    built_in = load_adjectives("scenes")
    assert 690 < len(built_in) == len(set(built_in))
    assert load_adjectives("None") == load_adjectives([]) == load_adjectives(["none"]) == []
    assert load_adjectives("sunny, Sunny,dimly_lit,,밝은") == ["sunny", "dimly lit", "밝은"]
    assert load_adjectives("scenic") == ["scenic"]


def test_names_are_searched_as_typed_and_repeats_collapse():
    typed = ["침실", "AC/DC stage", 'the "old" pub', "../up", "route 66"]
    assert [category.phrase for category in load_categories(",".join(typed))] == typed
    assert names("Living Room,living_room, LivingRoom") == ["Living Room"]
    assert names(["Paris, France"]) == ["Paris, France"]
    assert names("places205,moon base")[-2:] == ["yard", "moon base"]


@pytest.mark.parametrize(
    "text",
    [
        "kitchen\nroute 66\n",
        "Category\nkitchen\n\nroute 66\nKitchen",
        "kitchen, route 66",
        "kitchen,\nroute 66,\n",
        "kitchen 0\nroute 66 1\n",
        "1. kitchen\n2. route 66\n",
        "- kitchen\n- route 66\n",
        "0;kitchen\n1;route 66\n",
        "My scenes,\nid,Class Name\n7,kitchen\n9,route 66\n",
    ],
)
def test_a_list_as_people_type_it(text, saved):
    assert names(saved(text)) == ["kitchen", "route 66"]


@pytest.mark.parametrize("lines", [["gate 1", "gate 2"], ["route 66", "area 51"], ["kitchen", "scene", "class"]])
def test_names_are_not_taken_for_numbering_or_a_header(lines, saved):
    assert names(saved("\n".join(lines))) == lines


def test_a_table_gives_phrases_and_definitions(saved):
    table = 'name,phrase,definition,indoor\nden,cosy den,"Small, snug room.",Yes\nkitchen,galley,,\n'
    den, kitchen = load_categories(saved(table))
    assert den == Category("den", "cosy den", "Small, snug room.", True)
    assert (kitchen.phrase, kitchen.definition) == ("galley", load_categories("kitchen")[0].definition)


@pytest.mark.parametrize(
    "spec", ["scenes.txt", "a,lists/scenes.CSV", "./scenes", "/data/scenes", "lists/scenes", "places356", "mit67", ","]
)
def test_a_slip_does_not_become_a_category(spec, tmp_path, monkeypatch):
    (tmp_path / "lists").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UsageError):
        load_categories(spec)
    assert names("places356,") == ["places356"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# only a comment\n", "lists no names"),
        ("kitchen/1.jpg\nkitchen/2.jpg\n", "one name on each line"),
        ('["kitchen", "bedroom"]', "one name on each line"),
        ("kitchen,galley\nbedroom,bunk\n", "add a header"),
        ("name,definition\nden,small, snug\n", "line 2, has more cells"),
        ("name,indoor\nden,maybe\n", "yes, no or empty"),
        ("x" * 300, "200 characters"),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_list_of_names_is_refused(text, message, saved):
    with pytest.raises(PlacesbuildError, match=message):
        load_categories(saved(text))
