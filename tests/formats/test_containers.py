import gzip
import io
import json
import pickle
import struct
import tarfile
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.readers import open_dataset
from placesbuild.imaging.decoder import decode
from tests.support import write_files

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 10, 3), np.uint8)
LABELS = np.array([0, 1, 2, 0, 1, 2])


def samples_of(path):
    return list(open_dataset(path).samples())


def contents(path):
    return [(sample.ref.read(), sample.category, sample.split) for sample in samples_of(path)]


def pixels_of(samples, mode="RGB"):
    return np.array([decode(pickle.loads(pickle.dumps(sample.ref)).read(), mode).image for sample in samples])


def write_hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values
    return path


def write_tar(path, members):
    with tarfile.open(path, "w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return path


@pytest.mark.parametrize(
    ("arrays", "split"),
    [
        ({"images": PIXELS, "labels": LABELS, "weights": LABELS * 0.5}, None),
        ({"x_test": PIXELS.transpose(0, 3, 1, 2), "y_test": LABELS[None]}, "test"),
        ({"val/X": PIXELS / 255, "val/Y": np.eye(3)[LABELS]}, "val"),
        ({"photos": PIXELS / 127.5 - 1, "answers": LABELS.astype("S")}, None),
    ],
)
def test_hdf5_arrays_come_back_exactly(tmp_path, arrays, split):
    samples = samples_of(write_hdf5(tmp_path / "set.h5", arrays))
    assert [(sample.category, sample.split) for sample in samples] == [(str(label), split) for label in LABELS]
    assert (pixels_of(samples) == PIXELS).all()


def test_a_replaced_file_is_read_afresh(tmp_path):
    ref = samples_of(write_hdf5(tmp_path / "set.h5", {"x": PIXELS, "y": LABELS}))[0].ref
    before = ref.stamp(), ref.read()
    write_hdf5(tmp_path / "new.h5", {"x": 255 - PIXELS, "y": LABELS}).replace(tmp_path / "set.h5")
    assert ref.stamp() != before[0]
    assert ref.read() != before[1]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": PIXELS}, "labels of /x are missing"),
        ({"x": PIXELS, "a": LABELS, "b": LABELS}, "could be a or b"),
        ({"x": PIXELS, "y": np.ones((6, 3))}, "exactly one label"),
        ({"y": LABELS}, "no array of images"),
    ],
)
def test_hdf5_faults_are_named(tmp_path, arrays, message):
    with pytest.raises(PlacesbuildError, match=message):
        samples_of(write_hdf5(tmp_path / "set.h5", arrays))


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_idx(tmp_path, suffix, pack):
    images = struct.pack(">4I", 0x803, 6, 8, 10) + PIXELS[..., 0].tobytes()
    labels = struct.pack(">2I", 0x801, 6) + bytes(LABELS.tolist())
    name = f"raw/train-images-idx3-ubyte{suffix}"
    samples = samples_of(write_files(tmp_path, {name: pack(images), "raw/train-labels-idx1-ubyte": labels}))
    assert [(sample.category, sample.split) for sample in samples] == [(str(label), "train") for label in LABELS]
    assert (pixels_of(samples, "L") == PIXELS[..., 0]).all()
    with pytest.raises(PlacesbuildError, match="cut short"):
        samples_of(write_files(tmp_path, {name: pack(images[:-1])}))


def test_parquet_from_hugging_face_read_by_many_threads(tmp_path):
    import datasets

    features = datasets.Features({"img": datasets.Image(), "kind": datasets.ClassLabel(names=["a", "b", "c"])})
    rows = {"img": list(PIXELS), "kind": [0, 1, 2, 0, 1, -1]}
    datasets.Dataset.from_dict(rows, features).to_parquet(tmp_path / "data/validation-00000-of-00001.parquet", 2)
    samples = samples_of(tmp_path)
    assert [(sample.category, sample.split) for sample in samples] == [(name, "val") for name in "abcab"]
    with ThreadPoolExecutor(4) as pool:
        assert (np.array(list(pool.map(pixels_of, [samples] * 8))) == PIXELS[:5]).all()


def test_shards_from_webdataset(tmp_path):
    with webdataset.TarWriter(str(tmp_path / "set-test-00.tar")) as shard:
        shard.write({"__key__": "a", "jpg": b"one", "cls": 1})
        shard.write({"__key__": "b", "png": b"two", "json": {"label": "owl", "licence": "CC0"}})
    (tmp_path / "classes.txt").write_text("cat\ndog\n")
    assert contents(tmp_path) == [(b"one", "dog", "test"), (b"two", "owl", "test")]
    assert samples_of(tmp_path)[1].credit.license == "CC0"


def test_plain_tars_are_labelled_by_folder_or_synset(tmp_path):
    tree = write_tar(tmp_path / "pets.tar", {"pets/val/cat/1.a.jpg": b"1", "pets/val/cat/1.b.jpg": b"2"})
    assert contents(tree) == [(b"1", "cat", "val"), (b"2", "cat", "val")]
    assert contents(write_tar(tmp_path / "n02793495.tar", {"1.JPEG": b"1"})) == [(b"1", "n02793495", None)]


@pytest.mark.parametrize("name", ["../1.jpg", "/1.jpg"])
def test_a_member_outside_its_archive_is_refused(tmp_path, name):
    with pytest.raises(PlacesbuildError, match="outside the dataset"):
        samples_of(write_tar(tmp_path / "set.tar", {"a.jpg": b"x", "a.cls": b"0", name: b"x"}))


@pytest.mark.parametrize("length", [2048, 2300, 2600])
def test_a_cut_shard_is_refused(tmp_path, length):
    shard = write_tar(tmp_path / "set.tar", {"a.jpg": b"x", "a.cls": b"0", "b.jpg": b"x" * 500, "b.cls": b"0"})
    shard.write_bytes(shard.read_bytes()[:length])
    with pytest.raises(PlacesbuildError, match="not a whole"):
        samples_of(shard)


@pytest.mark.parametrize("label", ["category", "caption"])
@pytest.mark.parametrize("layout", ["files", "webdataset", "parquet"])
def test_img2dataset_output(tmp_path, layout, label):
    good = {label: "cat", "key": "000000000", "status": "success", "error_message": None}
    rows = [good, {**good, "key": "000000001", "status": "failed_to_download", "error_message": "404"}]
    members = {"000000000.jpg": b"x", "000000000.json": json.dumps(good).encode()}
    write_files(tmp_path, {"00000_stats.json": b"{}"})
    if layout == "files":
        write_files(tmp_path / "00000", members)
    elif layout == "webdataset":
        write_tar(tmp_path / "00000.tar", members)
    else:
        rows = [{**row, "jpg": image} for row, image in zip(rows, (b"x", None), strict=True)]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "00000.parquet")
    assert contents(tmp_path) == [(b"x", "cat", None)]
