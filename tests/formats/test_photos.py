from collections import Counter
from functools import partial

import numpy as np
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placesbuild import strata
from placesbuild.formats import parquet
from placesbuild.formats import photos as module
from placesbuild.formats import survey as surveying
from placesbuild.formats.dataset import SPLITS, Sample
from placesbuild.formats.photos import Photo, list_photos
from placesbuild.formats.readers import open_dataset
from placesbuild.formats.survey import survey
from placesbuild.imaging.measure import measure
from placesbuild.imaging.measurement import EXTENSIONS, Measurement
from placesbuild.imaging.refs import FileRef
from placesbuild.learn.extractors import ModelFeatures
from placesbuild.learn.features import embed
from placesbuild.learn.preprocessing import Preprocessing
from placesbuild.learn.training.pack import Pixels, pack
from tests.support import encoded, picture, write_files

QUICK = settings(derandomize=True, deadline=None, max_examples=60, database=None)
SIDES = st.integers(1, 10_000)
MEASUREMENTS = st.builds(
    Measurement,
    st.binary(min_size=32, max_size=32),
    st.sampled_from(list(EXTENSIONS)),
    st.integers(1, 2**26),
    SIDES,
    SIDES,
    st.integers(-(2**63), 2**63 - 1),
    st.integers(0, 255),
    st.integers(0, 1024).map(lambda count: count / 1024),
)
PHOTOS = st.builds(
    Photo, st.builds(FileRef, st.text()), st.text(), st.text(max_size=2), st.sampled_from([*SPLITS, None]), MEASUREMENTS
)


@pytest.mark.parametrize("room", [1, 2**20])
@QUICK
@given(st.lists(st.lists(PHOTOS, max_size=6), max_size=3), st.randoms())
def test_listed_photos_behave_as_a_list_of_them_does(room, datasets, chance):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_NAMES_IN_MEMORY", room)
        listed = list_photos(*([Sample(*photo) for photo in some] for some in datasets))
    everything = [(number, photo) for number, some in enumerate(datasets) for photo in some]
    rows = chance.choices(range(len(everything)), k=len(everything))
    photos, expected = listed[np.array(rows, int)][::-1], [everything[row][1] for row in reversed(rows)]
    images = [photo.measurement for photo in expected]
    assert list(photos) == [photos[row] for row in range(len(photos))] == expected
    assert list(photos.refs()) == [photo.ref for photo in expected]
    assert list(photos.digests()) == [image.digest for image in images]
    assert photos.datasets.tolist() == [everything[row][0] for row in reversed(rows)]
    assert photos.fingerprints.tolist() == [int.from_bytes(image.digest[:8]) for image in images]
    assert photos.hashes.tolist() == [image.phash % 2**64 for image in images]
    assert photos.blank.tolist() == [image.blank for image in images]
    assert (photos.shorter_sides < 200).tolist() == [image.smaller_than(200) for image in images]
    assert photos.pixel_counts.tolist() == [image.width * image.height for image in images]
    assert set(photos.present_categories()) == {photo.category for photo in expected}


@QUICK
@given(st.lists(st.integers(0, 4)))
def test_strata_agree_with_counting(keys):
    array = np.array(keys, np.int64)
    assert strata.places(array).tolist() == [keys[:row].count(key) for row, key in enumerate(keys)]
    assert strata.first_of_each(array).tolist() == sorted(map(keys.index, set(keys)))
    assert [rows.tolist() for rows in strata.rows_by_key(array, 6)] == [
        [row for row, own in enumerate(keys) if own == key] for key in range(6)
    ]
    shuffled = strata.random_places(array, np.random.default_rng(0)).tolist()
    assert Counter(zip(keys, shuffled, strict=True)) == Counter(zip(keys, strata.places(array).tolist(), strict=True))


def test_a_survey_reads_only_what_is_new_changed_or_unreadable(tmp_path, empty_cache, monkeypatch):
    files = {f"a/{seed}.jpg": encoded(picture(seed)) for seed in range(6)} | {"a/3.jpg": b"<html>"}
    root, read, real = tmp_path / "photos", [], surveying._measure
    survey(list_photos(open_dataset(write_files(root, files)).samples()))
    changes = {"a/1.jpg": encoded(picture(11)), "a/2b.jpg": encoded(picture(12))}
    monkeypatch.setattr(surveying, "_measure", lambda refs: read.extend(ref.path[-5:] for ref in refs) or real(refs))
    for expected in (["1.jpg", "b.jpg", "3.jpg"], ["3.jpg"]):
        read.clear()
        found = survey(list_photos(open_dataset(write_files(root, changes)).samples()))
        changes = {}
        assert read == expected and found.reasons == ["not an image"] and found.unreadable[0].origin.endswith("3.jpg")
        assert [photo.measurement for photo in found.photos] == [measure(ref.read()) for ref in found.photos.refs()]


def test_shuffled_photos_are_read_in_their_datasets_order(tmp_path, tiny, empty_cache, monkeypatch):
    table = pyarrow.table({"image": [encoded(picture(seed)) for seed in range(40)], "label": ["a"] * 40})
    pyarrow.parquet.write_table(table, tmp_path / "photos.parquet", row_group_size=4)
    photos = survey(list_photos(open_dataset(tmp_path / "photos.parquet").samples())).photos
    shuffled, layout = photos[photos.fingerprints.argsort()], Pixels(Preprocessing(16))
    monkeypatch.setenv("PLACESBUILD_WORKERS", "1")
    for work in (partial(embed, shuffled, ModelFeatures(tiny)), partial(pack, shuffled, layout)):
        parquet._row_group.cache_clear()
        work()
        assert parquet._row_group.cache_info().misses == 10
    expected = [layout(ref.read()) for ref in shuffled.refs()]
    for room in (2**20, 0):
        monkeypatch.setattr("placesbuild.learn.training.pack.LARGEST_IN_MEMORY", room)
        assert list(map(bytes, pack(shuffled, layout))) == expected
