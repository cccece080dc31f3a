import os
from collections import Counter

import pytest

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.readers import open_dataset, open_datasets
from placesbuild.imaging.decoder import decode
from tests.support import write_files


def labels(root, paths):
    write_files(root, dict.fromkeys(paths, b"x"))
    return sorted((sample.split or "", sample.category) for sample in open_dataset(root).samples())


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["cat/1.JPEG", "cat/2", "dog/1.php"], "cat cat dog"),
        (["a/abbey/1.jpg", "c/church/indoor/1.jpg", "c/church/2.jpg"], "abbey church church/indoor"),
        (["SUN397/a/abbey/1.jpg", "SUN397/b/bar/1.jpg", "SUN397/ClassName.txt"], "abbey bar"),
        (["church/indoor/1.jpg", "church/outdoor/1.jpg"], "church/indoor church/outdoor"),
        (["a/1.jpg", "b/1.jpg"], "a b"),
        (["cat/1.jpg", "cat/more/2.jpg", "dog/1.jpg"], "cat cat dog"),
        (["n01443537/images/1.jpg", "n01443537/boxes.txt", "n01629819/images/1.jpg"], "n01443537 n01629819"),
        (["train/1.jpg", "bus/1.jpg", "test/1.jpg"], "bus test train"),
        (["train/cat/1.jpg", "Validation/Cat/1.jpg", "testing/cat/1.jpg"], "test:cat train:cat val:cat"),
        (["train/train/1.jpg", "train/test/1.jpg", "test/train/1.jpg"], "test:train train:test train:train"),
        (["train/train_interior/1.jpg", "test/train_interior/1.jpg"], "test:train_interior train:train_interior"),
        (["seg_train/seg_train/sea/1.jpg", "seg_test/seg_test/sea/1.jpg", "seg_pred/1.jpg"], "test:sea train:sea"),
        (["train/cat/1.jpg", "train/dog/1.jpg", "test/1.jpg"], "train:cat train:dog"),
        (["cat/train/1.jpg", "cat/test/1.jpg", "dog/train/1.jpg"], "test:cat train:cat train:dog"),
        (["train/interior/1.jpg", "bus/1.jpg", "car/1.jpg"], "bus car train/interior"),
    ],
)
def test_layouts(tmp_path, paths, expected):
    assert [f"{split}:{name}".lstrip(":") for split, name in labels(tmp_path, paths)] == expected.split()


def test_litter_and_stray_files_are_ignored(tmp_path):
    litter = [".DS_Store", "Thumbs.db", "._1.jpg", "README", "README.md", "desktop.ini", ".cache/1.jpg"]
    stray = ["__MACOSX/cat/1.jpg", "cover.jpg", "model.h5", "checkpoint.pth.tar", "train_log.txt", "scores.parquet"]
    paths = ["cat/1.jpg", "dog/1.jpg", *stray, *(f"cat/{name}" for name in litter)]
    assert labels(tmp_path, paths) == [("", "cat"), ("", "dog")]


def test_links_are_followed_but_not_in_circles(tmp_path):
    write_files(tmp_path, {"elsewhere/1.jpg": b"x", "set/cat/1.jpg": b"x"})
    (tmp_path / "set/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/cat/up").symlink_to(tmp_path / "set")
    assert labels(tmp_path / "set", []) == [("", "cat"), ("", "dog")]


def test_listing_asks_nothing_of_each_file(tmp_path, monkeypatch):
    write_files(tmp_path, {f"{name}/{number}.jpg": b"" for name in ("cat", "dog") for number in range(300)})
    calls, stat = [], os.stat
    monkeypatch.setattr(os, "stat", lambda *given, **options: calls.append(given) or stat(*given, **options))
    assert len(list(open_dataset(tmp_path).samples())) == 600
    assert len(calls) < 100


@pytest.mark.parametrize("paths", [[], ["1.jpg"], ["images/1.jpg"], ["train/1.jpg", "test/1.jpg"], ["cat/notes.txt"]])
def test_images_without_labels_are_no_dataset(tmp_path, paths):
    with pytest.raises(PlacesbuildError, match="holds no labelled images"):
        labels(tmp_path, paths)


def test_datasets_get_distinct_names(tmp_path):
    write_files(tmp_path, {f"{folder}/cat/1.jpg": b"x" for folder in ("old/rooms", "new/rooms", "pets")})
    datasets = open_datasets(tmp_path / name for name in ("old/rooms", "new/rooms", "pets", "pets"))
    assert [dataset.name for dataset in datasets] == ["old-rooms", "new-rooms", "pets", "pets-2"]


@pytest.mark.parametrize(
    ("name", "splits", "categories"),
    [
        ("houses", {None: 390}, 3),
        ("house-rooms", {None: 1050}, 3),
        ("web-rooms", {None: 345}, 4),
        ("oliva", {None: 150}, 3),
        ("scene15", {"train": 1500, "test": 450}, 15),
        ("places365", {"train": 1700, "val": 300}, 5),
        ("catvnoncat", {"train": 209, "test": 50}, 2),
        ("mnist", {"test": 10000}, 10),
    ],
)
def test_real_datasets_open_with_no_options(data, name, splits, categories):
    dataset = open_dataset(data / name)
    samples = list(dataset.samples())
    assert dataset.name == name
    assert Counter(sample.split for sample in samples) == splits
    assert len({sample.category for sample in samples}) == categories
    assert len({sample.origin for sample in samples}) == len(samples)
    assert min(decode(sample.ref.read()).width for sample in (samples[0], samples[-1])) >= 28
