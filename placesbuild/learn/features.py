"""The one feature cache: a unit vector for each image, computed once for each model and preprocessing."""

import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, tee
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.photos import Photos
from placesbuild.imaging.refs import ImageRef, Picture, reading_again
from placesbuild.parallel import batches, current_cluster, parallel_map
from placesbuild.progress import progress
from placesbuild.strata import Rows, first_of_each
from placesbuild.workspace.cache import Shelf, cache_folder, open_shelf

Features = NDArray[np.float32]

_LARGEST_IN_MEMORY = 2**30  # bytes
_ROWS_PER_READ = 4096
_ROWS_PER_WRITE = 256
_IMAGES_PER_TASK = 256


class Extractor(Protocol):
    @property
    def name(self) -> str:
        """For people."""

    @property
    def identity(self) -> str:
        """All that the vectors depend on: weights and preprocessing. Getting it must not load the model."""

    def extract(self, refs: Iterable[ImageRef]) -> Iterator[Features]:
        """Load the model, once, and yield the images' vectors, in order, some rows at a time."""


def embed(pictures: Sequence[Picture], extractor: Extractor) -> Features:
    """A row of length 1 for each picture; a memory map when it passes 1 GiB."""
    cache_features(pictures, extractor)
    with open_shelf("features", extractor.identity) as shelf:
        blocks = (_decoded(shelf.get(some), some) for some in batches(_digests(pictures), _ROWS_PER_READ))
        return _joined(blocks, len(pictures))


def cache_features(pictures: Sequence[Picture], extractor: Extractor) -> None:
    """Compute the vectors that the cache lacks. `embed` can then fetch them a part at a time."""
    pictures = pictures[pictures.reading_order()] if isinstance(pictures, Photos) else pictures
    with open_shelf("features", extractor.identity) as shelf:
        rows = _missing(pictures, shelf)
        if not len(rows):
            return
        missing, ahead = tee(pictures[int(row)] for row in rows)
        with progress(f"Features ({extractor.name})", len(rows)) as bar, reading_again():

            def computed() -> Iterator[bytes]:
                for block in _extract(extractor, (picture.ref for picture in ahead)):
                    if not np.isfinite(block).all():
                        raise PlacesbuildError(f"{extractor.name} gives features that are not finite.")
                    bar.update(len(block))
                    # Half precision halves the size of the cache.
                    yield from map(np.ndarray.tobytes, unit_rows(block).astype(np.float16))

            digests = (picture.measurement.digest for picture in missing)
            for entries in batches(zip(digests, computed(), strict=True), _ROWS_PER_WRITE):
                shelf.put(entries)


def unit_rows(vectors: Features) -> Features:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def _digests(pictures: Sequence[Picture]) -> Iterator[bytes]:
    return pictures.digests() if isinstance(pictures, Photos) else (one.measurement.digest for one in pictures)


def _missing(pictures: Sequence[Picture], shelf: Shelf) -> Rows:
    """One row for each content that has no vector yet."""
    rows, starts = array("q"), bytearray()
    for some in batches(enumerate(_digests(pictures)), _ROWS_PER_READ):
        known = shelf.known([digest for _, digest in some])
        for row, digest in some:
            if digest not in known:
                rows.append(row)
                starts += digest[:16]
    return np.array(rows)[first_of_each(np.frombuffer(starts, "S16"))]


def _decoded(vectors: dict[bytes, bytes], digests: list[bytes]) -> Features:
    encoded = b"".join(map(vectors.__getitem__, digests))
    return np.frombuffer(encoded, np.float16).reshape(len(digests), -1).astype(np.float32)


def _joined(blocks: Iterator[Features], rows: int) -> Features:
    first = next(blocks, np.empty((0, 0), np.float32))
    shape, blocks = (rows, first.shape[1]), chain([first], blocks)
    if 4 * rows * shape[1] <= _LARGEST_IN_MEMORY:
        features = np.empty(shape, np.float32)
        for start, block in zip(range(0, rows, _ROWS_PER_READ), blocks, strict=False):
            features[start : start + _ROWS_PER_READ] = block
        return features
    # Not the system's temporary folder, which is often held in memory. Writing through the map instead would end
    # the process without a word if the disk filled.
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        file.writelines(block.data for block in blocks)
        file.flush()
        return np.memmap(file, np.float32, "r", shape=shape)


def _extract(extractor: Extractor, refs: Iterable[ImageRef]) -> Iterator[Features]:
    if not current_cluster():
        return extractor.extract(refs)
    return parallel_map(partial(_extract_in_worker, extractor), batches(refs, _IMAGES_PER_TASK), "networks")


_loaded: dict[str, Extractor] = {}


def _extract_in_worker(extractor: Extractor, refs: list[ImageRef]) -> Features:
    """Each task brings a new copy of the extractor; the first one has the model."""
    return np.concatenate(list(_loaded.setdefault(extractor.identity, extractor).extract(refs)))
