"""Gathering, on datasets that are only measurements. Their pictures are tiny, so equal digests alone are copies."""

import hashlib
import tracemalloc
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from placesbuild.formats.dataset import Dataset, Sample
from placesbuild.imaging.measurement import Measurement
from placesbuild.imaging.refs import FileRef
from placesbuild.study.gather import gather

BLANK = 0
ROWS = st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["train", "val", "test", None]), st.integers(0, 12)))


def sample(category, split, content):
    digest = hashlib.sha256(b"%d" % content).digest()
    return Sample(
        FileRef(f"/{content}"),
        str(content),
        category,
        split,
        Measurement(digest, "PNG", 1, 9, 9, 0, 99 * (content != BLANK), 0),
    )


def gathered(datasets, **options):
    opened = [
        Dataset(name, Path(name), "", lambda rows=rows: (sample(*row) for row in rows))
        for name, rows in datasets.items()
    ]
    with patch("placesbuild.study.gather.open_datasets", return_value=opened):
        return gather(list(datasets), hash_only=True, **options)


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(ROWS, ROWS)
def test_gathering_agrees_with_counting(first, second):
    datasets = {"x": [("a", None, 20), ("a", None, 21), *first], "y": [("A", None, 21), ("A", None, 22), *second]}
    result, splits = gathered(datasets, across=True), defaultdict(lambda: defaultdict(list))
    for name, rows in datasets.items():
        for category, split, content in rows:
            if content != BLANK:
                splits[name, category.lower()][content].append(split)
    categories = [category for category in "abc" if all(len(splits[name, category]) >= 2 for name in datasets)]
    assert result.categories == categories
    homes = defaultdict(set)
    for name in datasets:
        seen = defaultdict(set)
        for category in categories:
            cell, photos = splits[name, category], result.of(name, category)
            assert list(photos.digests()) == sorted(sample("", None, content).measurement.digest for content in cell)
            for photo in photos:
                held_out = [split for split in ("test", "val") if split in cell[int(photo.origin)]]
                assert not held_out or photo.split == held_out[0]
                seen[photo.origin].update(cell[int(photo.origin)])
                homes[photo.origin].add(name)
        files = sum(len(copies) for category in categories for copies in splits[name, category].values())
        assert result.inputs[name].images + result.inputs[name].copies == files
        assert result.split_overlap[name] == sum(len(own) > 1 for own in seen.values())
    assert len(result.overlap) == sum(len(names) > 1 for names in homes.values())


def test_per_category_draws_from_each_split_by_seed():
    rows = [
        (category, split, 1 + n + 250 * k)
        for k, (category, split) in enumerate([("a", "train"), ("a", "test"), ("b", None)])
        for n in range(30)
    ]
    first, again, other = (gathered({"x": rows, "y": rows}, per_category=5, seed=seed) for seed in (0, 0, 1))
    assert sorted(photo.split for photo in first.of("x", "a")) == ["test"] * 5 + ["train"] * 5
    assert len(first.of("y", "b")) == 5 and first.inputs == again.inputs != other.inputs


def test_memory_is_a_few_numbers_for_each_image(monkeypatch):
    monkeypatch.setattr("placesbuild.formats.photos._NAMES_IN_MEMORY", 1)
    rows = [("ab"[n % 2], None, n) for n in range(20_000)]
    tracemalloc.start()
    try:
        gathered({"x": rows, "y": rows[:100]}, across=True)
        assert tracemalloc.get_traced_memory()[1] < 300 * len(rows)
    finally:
        tracemalloc.stop()
