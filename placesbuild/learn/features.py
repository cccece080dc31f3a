"""The one feature cache: a unit vector for each image, computed once for each model and preprocessing."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from placesbuild.errors import PlacesbuildError
from placesbuild.imaging.measurement import UnreadableImage
from placesbuild.imaging.refs import ImageRef, Picture
from placesbuild.parallel import batches, current_cluster, parallel_map
from placesbuild.progress import progress
from placesbuild.workspace.cache import cache_folder, open_shelf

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

    def extract(self, refs: Sequence[ImageRef]) -> Iterator[Features]:
        """Load the model, once, and yield the images' vectors, in order, some rows at a time."""


def embed(pictures: Sequence[Picture], extractor: Extractor) -> Features:
    """A row of length 1 for each picture; a memory map when it passes 1 GiB."""
    rows: dict[bytes, list[int]] = defaultdict(list)
    for row, picture in enumerate(pictures):
        rows[picture.measurement.digest].append(row)
    features = np.empty((0, 0), np.float32)
    for vectors in _vectors({digest: pictures[places[0]].ref for digest, places in rows.items()}, extractor):
        # Half precision in the cache halves its size. New vectors pass through it too, so a first and a
        # second run agree exactly.
        block = np.frombuffer(b"".join(vectors.values()), np.float16).reshape(len(vectors), -1)
        if not len(features):
            features = _allocate(len(pictures), block.shape[1])
        places = [rows[digest] for digest in vectors]
        features[[row for some in places for row in some]] = block.repeat([len(some) for some in places], 0)
    return features


def unit_rows(vectors: Features) -> Features:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), np.float32)


def _vectors(refs: dict[bytes, ImageRef], extractor: Extractor) -> Iterator[dict[bytes, bytes]]:
    """Encoded vectors by digest: first those in the cache, then the rest as they are computed."""
    with open_shelf("features", extractor.identity) as shelf:
        missing = []
        for digests in batches(refs, _ROWS_PER_READ):
            if known := shelf.get(digests):
                yield known
            missing += [digest for digest in digests if digest not in known]
        if not missing:
            return
        with progress(f"Features ({extractor.name})", len(missing)) as bar:

            def computed() -> Iterator[bytes]:
                for block in _extract(extractor, [refs[digest] for digest in missing]):
                    if not np.isfinite(block).all():
                        raise PlacesbuildError(f"{extractor.name} gives features that are not finite.")
                    bar.update(len(block))
                    yield from map(np.ndarray.tobytes, unit_rows(block).astype(np.float16))

            try:
                for entries in batches(zip(missing, computed(), strict=True), _ROWS_PER_WRITE):
                    shelf.put(entries)
                    yield dict(entries)
            except (UnreadableImage, FileNotFoundError) as error:
                raise PlacesbuildError(
                    f"An image that was whole when measured cannot be read now ({error}); "
                    "`placesbuild check` repairs a workspace."
                ) from error


def _extract(extractor: Extractor, refs: Sequence[ImageRef]) -> Iterator[Features]:
    if not current_cluster():
        return extractor.extract(refs)
    return parallel_map(partial(_extract_in_worker, extractor), batches(refs, _IMAGES_PER_TASK), "networks")


_loaded: dict[str, Extractor] = {}


def _extract_in_worker(extractor: Extractor, refs: list[ImageRef]) -> Features:
    """Each task brings a new copy of the extractor; the first one has the model."""
    return np.concatenate(list(_loaded.setdefault(extractor.identity, extractor).extract(refs)))


def _allocate(rows: int, columns: int) -> Features:
    if 4 * rows * columns <= _LARGEST_IN_MEMORY:
        return np.empty((rows, columns), np.float32)
    # Not the system's temporary folder, which is often held in memory.
    with tempfile.TemporaryFile(dir=cache_folder()) as file:
        return np.memmap(file, np.float32, "w+", shape=(rows, columns))
