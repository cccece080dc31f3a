"""Each format through our own reader and through the reader that people use."""

import hashlib
import io
import json
import shutil

import h5py
import numpy as np
import pytest
from PIL import Image

from placesbuild.formats.readers import open_dataset
from placesbuild.imaging.decoder import decode
from placesbuild.provenance import Credit
from tests.release.pools import enter, index, name_of, photo, release, tree

CLASSES = ["../up", "bar/indoor", "bar_stool", "living room", "test", "train_interior", "부엌"]
CREDIT = Credit("https://photos.example/p", "=1+1", '<b>"A", B</b>', "CC BY 4.0 | <i>x</i>", "https://example.org/by")
WITH_IMAGES = ["imagefolder", "places", "parquet", "webdataset", "hdf5"]
PHOTOS = {name: [photo(10 * label + n) for n in range(5)] for label, name in enumerate(CLASSES)}


def build(workspace, order=1):
    for name, files in list(PHOTOS.items())[::order]:
        enter(workspace, name, files[::order], credit=CREDIT)
    return workspace


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    root = tmp_path_factory.mktemp("releases")
    build(root / "pool")
    for format in (*WITH_IMAGES, "urls"):
        release(root / "pool", root / format, format=format, shard_size=8)
    return root


@pytest.fixture(scope="module")
def truth(releases):
    """(split, category, image) for each image."""
    files = {name_of(data): (name, data) for name, files in PHOTOS.items() for data in files}
    rows = index(releases / "imagefolder")
    assert len(rows) == len(files)
    return sorted((row["split"], *files[row["id"]]) for row in rows)


@pytest.fixture(scope="module")
def labelled(releases, truth):
    """The same, with class numbers and pixels."""
    names = [listed["name"] for listed in json.loads((releases / "parquet/release.json").read_text())["classes"]]
    return sorted((split, names.index(name), Image.open(io.BytesIO(data)).tobytes()) for split, name, data in truth)


@pytest.mark.parametrize("format", WITH_IMAGES)
def test_round_trip(releases, truth, format):
    samples = list(open_dataset(releases / format).samples())
    assert sorted((sample.split, sample.category, sample.ref.read()) for sample in samples) == truth
    assert {sample.credit for sample in samples} == {CREDIT}


@pytest.mark.parametrize("format", [*WITH_IMAGES, "urls"])
def test_the_same_pool_gives_the_same_bytes(releases, tmp_path, format):
    release(build(tmp_path / "other", order=-1), tmp_path / "first", format=format, shard_size=8)
    release(tmp_path / "other", tmp_path / "second", format=format, shard_size=8)
    assert tree(tmp_path / "first") == tree(tmp_path / "second") == tree(releases / format)


def test_torchvision(releases, labelled):
    from torchvision.datasets import ImageFolder

    folders = {split: ImageFolder(releases / "imagefolder" / split) for split in ("train", "val", "test")}
    assert sorted((split, y, x.tobytes()) for split, folder in folders.items() for x, y in folder) == labelled


@pytest.mark.parametrize(
    ("format", "image", "label"),
    [("imagefolder", "image", "label"), ("parquet", "image", "label"), ("webdataset", "jpg", "cls")],
)
def test_hugging_face(releases, labelled, tmp_path, monkeypatch, format, image, label):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    loaded = datasets.load_dataset(str(releases / format), cache_dir=str(tmp_path))
    assert sorted((split, row[label], row[image].tobytes()) for split in loaded for row in loaded[split]) == labelled


def test_webdataset(releases, labelled):
    import webdataset

    found = []
    for split, info in json.loads((releases / "webdataset/_info.json").read_text())["splits"].items():
        shards = [str(releases / "webdataset" / name) for name in info["filenames"]]
        rows = list(webdataset.WebDataset(shards, shardshuffle=False).decode("pil").to_tuple("cls", "jpg"))
        labels = [label for label, _ in rows]
        assert len(rows) == info["num_samples"] == sum(info["shard_lengths"])
        assert labels != sorted(labels)
        found += [(split, label, image.tobytes()) for label, image in rows]
    assert sorted(found) == labelled


def test_h5py(releases, labelled):
    found = []
    for split in ("train", "val", "test"):
        with h5py.File(releases / f"hdf5/{split}.h5") as file:
            assert sorted(file["classes"].asstr()) == CLASSES
            pairs = zip(file["labels"], file["images"], strict=True)
            found += [(split, label, Image.open(io.BytesIO(data)).tobytes()) for label, data in pairs]
    assert sorted(found) == labelled


def test_square_images_are_one_hdf5_array(releases, tmp_path):
    release(
        shutil.copytree(releases / "pool", tmp_path / "pool"), tmp_path / "out", format="hdf5", resize=16, fit="stretch"
    )
    read_back = [decode(sample.ref.read()).image for sample in open_dataset(tmp_path / "out/val.h5").samples()]
    with h5py.File(tmp_path / "out/val.h5") as file:
        assert file["images"].shape == (7, 16, 16, 3)
        assert (file["images"][:] == np.array(read_back)).all()


def test_places_lists_split_on_spaces(releases, labelled):
    root = releases / "places"
    lines = [(split, *line.split()) for split in ("train", "val", "test") for line in (root / f"{split}.txt").open()]
    assert sorted((split, int(label), Image.open(root / file).tobytes()) for split, file, label in lines) == labelled
    assert "/b/bar/indoor 1\n" in (root / "categories.txt").read_text()


@pytest.mark.parametrize("format", [*WITH_IMAGES, "urls"])
def test_croissant(releases, labelled, format):
    import mlcroissant

    dataset = mlcroissant.Dataset(releases / format / "croissant.json")  # It raises on invalid metadata.
    rows = [(row["index/split"].decode(), row["index/label"]) for row in dataset.records("index")]
    assert sorted(rows) == [row[:2] for row in labelled]
    if format in ("imagefolder", "parquet"):
        images = [row["images/image"].tobytes() for row in dataset.records("images")]
        assert sorted(images) == sorted(row[2] for row in labelled)


def test_the_index_has_checksums_and_text_stays_text(releases):
    root = releases / "imagefolder"
    for row in index(root):
        assert hashlib.sha256((root / row["file"]).read_bytes()).hexdigest() == row["sha256"]
    assert (root / "attribution.csv").read_text().count(",'=1+1,") == 35
    assert "| CC BY 4.0 &#124; &#60;i&#62;x&#60;/i&#62; | 35 |" in (root / "README.md").read_text()


def test_names_that_would_share_a_folder_do_not(tmp_path):
    for label, name in enumerate(["a<b", "a>b", "a b"]):
        enter(tmp_path / "pool", name, [photo(10 * label + n) for n in range(3)])
    for format in ("imagefolder", "places"):
        release(tmp_path / "pool", tmp_path / format, format=format)
        assert {sample.category for sample in open_dataset(tmp_path / format).samples()} == {"a<b", "a>b", "a b"}
