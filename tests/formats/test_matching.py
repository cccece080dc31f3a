import pytest

from placesbuild import manifests
from placesbuild.errors import PlacesbuildError
from placesbuild.formats.matching import load_map, match_categories
from placesbuild.tables import read_rows


def map_of(tmp_path, text):
    (tmp_path / "map.csv").write_text(text)
    return load_map(tmp_path / "map.csv")


def test_spellings_match_and_near_misses_are_suggested():
    names = {"a": ["Living Room", "Bedroom", "kitchens", "zoo"], "b": ["LivingRoom", "/b/bedroom", "kitchen", "bar"]}
    matching = match_categories(names, load_map(None))
    assert list(matching.shared.values()) == ["Bedroom", "Living Room"]
    assert matching.unmatched == {"a": ["kitchens", "zoo"], "b": ["bar", "kitchen"]}
    assert matching.describe()[-1] == "Near misses, which --map can join: 'kitchens' (a) and 'kitchen' (b)."


def test_no_shared_category_is_one_sentence_with_a_suggestion():
    with pytest.raises(PlacesbuildError, match=r"share no category.*'church' \(a\) and 'church/outdoor' \(b\)"):
        match_categories({"a": ["church"], "b": ["church/outdoor"]}, load_map(None)).require_shared()


@pytest.mark.parametrize(
    "text", ["WC,toilet\ntoilet,bathroom", "My map\nTo;From;Note\nbathroom;toilet;\ntoilet;wc;rare\n"]
)
def test_maps_merge_and_chain(tmp_path, text):
    merged = map_of(tmp_path, text)
    assert [merged.name(name) for name in ("wc", "Toilet", "BathRoom", "Bar")] == [*["bathroom"] * 3, "Bar"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b\nb,a\n", "back to itself"), ("a,b\na,c\n", "line 2.*both"), ("a,b\nc\n", "line 2"), ("\n", "no names")],
)
def test_faulty_maps_are_named(tmp_path, text, message):
    with pytest.raises(PlacesbuildError, match=message):
        map_of(tmp_path, text)


def test_the_shipped_map_joins_real_classes(data):
    shipped = load_map("places-sun-imagenet")
    imagenet = (data / "lists/synset_words.txt").read_text().splitlines()
    lists = [manifests.ROOT / f"categories/{name}.txt" for name in ("places205", "places365", "sun397")]
    scenes = [row.cells[0] for file in lists for row in read_rows(file)]
    mapped = {shipped.key(line) for line in imagenet if shipped.name(line) != line}
    assert len(mapped) == sum(key.startswith("n0") for key in shipped.targets) > 40
    assert match_categories({"imagenet": imagenet, "scenes": scenes}, shipped).shared.keys() == mapped
