"""Measuring a dataset's images, each at most once."""

import hashlib
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from placesbuild.formats.photos import Photos, pack_measurement
from placesbuild.imaging.measurement import Measurement
from placesbuild.imaging.refs import ImageRef, read_all, warn_unreadable
from placesbuild.parallel import batches, parallel_map
from placesbuild.progress import progress
from placesbuild.workspace.cache import Shelf, open_shelf

_BATCH = 128
_KEYS_AT_ONCE = 1024
_KEY_BYTES = 16
_NO_KEY = bytes(_KEY_BYTES)


class Survey(NamedTuple):
    photos: Photos
    unreadable: Photos
    reasons: list[str]
    """For each of the unreadable ones."""


def survey(listed: Photos, *, warn: bool = True) -> Survey:
    """Measure the photos, and keep their order. Unreadable ones are set apart, and named in a warning."""
    with open_shelf("measurements", "2") as shelf:
        unknown = listed[~listed.measured]
        keys = _recall(unknown, shelf)
        missing = unknown[~unknown.measured]
        reasons = _read(missing, keys, shelf)
    unreadable = missing[~missing.measured]
    if warn:
        warn_unreadable(((photo.origin, why) for photo, why in zip(unreadable, reasons, strict=True)), len(reasons))
    return Survey(listed[listed.measured] if reasons else listed, unreadable, reasons)


def _recall(photos: Photos, shelf: Shelf) -> Iterator[bytes]:
    """Record the measurements that are cached, and return the keys of the others."""
    others = bytearray()
    with progress("Looking for known files", len(photos)) as bar:
        for some in batches(enumerate(map(_key, photos.refs())), _KEYS_AT_ONCE):
            known = shelf.get([key for _, key in some])
            for row, key in some:
                if key in known:
                    photos.record(row, known[key])
                else:
                    others += key
            bar.update(len(some))
    return (bytes(others[start : start + _KEY_BYTES]) for start in range(0, len(others), _KEY_BYTES))


def _read(photos: Photos, keys: Iterator[bytes], shelf: Shelf) -> list[str]:
    """Record and cache the measurements, and return why the others have none."""
    reasons = []
    results = chain.from_iterable(parallel_map(_measure, batches(photos.refs(), _BATCH)))
    with progress("Reading", len(photos)) as bar:
        for some in batches(enumerate(zip(results, keys, strict=True)), _KEYS_AT_ONCE):
            entries = {}
            for row, (result, key) in some:
                if isinstance(result, str):
                    reasons.append(result)
                else:
                    entries[key] = pack_measurement(result)
                    photos.record(row, entries[key])
            entries.pop(_NO_KEY, None)
            shelf.put(entries.items())
            bar.update(len(some))
    return reasons


def _key(ref: ImageRef) -> bytes:
    try:
        return hashlib.sha256(ref.stamp().encode(errors="backslashreplace")).digest()[:_KEY_BYTES]
    except OSError:  # Reading the file will say what is wrong with it.
        return _NO_KEY


def _measure(refs: list[ImageRef]) -> list[Measurement | str]:
    # Imported here so that a dataset that is already measured never loads the decoder.
    from placesbuild.imaging.measure import measure_all

    return measure_all(read_all(refs))
