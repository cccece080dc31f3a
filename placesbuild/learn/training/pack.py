"""Decoding images once, into records of one length that a batch can be cut from without decoding."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from PIL import Image

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.photos import Photos
from placesbuild.imaging.refs import ImageRef, reading_again
from placesbuild.learn.preprocessing import Preprocessing
from placesbuild.parallel import batches, parallel_map
from placesbuild.progress import progress
from placesbuild.workspace.cache import cache_folder

Records = NDArray[np.uint8]

LARGEST_IN_MEMORY = 2**29  # bytes; a smaller pack is made again in seconds, and leaves nothing on disk
_BATCH = 64
# Below this side, halving the colour planes would lose detail that the source has.
_SMALLEST_SUBSAMPLED = 128
# JPEG's conversion. Pillow's own YCbCr mode rounds down, which would tint every image.
_TO_YCBCR = (0.299, 0.587, 0.114, 0, -0.168736, -0.331264, 0.5, 128, 0.5, -0.418688, -0.081312, 128)


@dataclass(frozen=True)
class Planes:
    """A training record: the luma plane, and then Cb and Cr at half its side, as most JPEG files hold them."""

    preprocessing: Preprocessing

    @property
    def side(self) -> int:
        return round(self.preprocessing.size / self.preprocessing.crop)

    @property
    def colour_side(self) -> int:
        if len(self.preprocessing.mean) == 1:
            return 0
        return self.side // 2 if self.side >= _SMALLEST_SUBSAMPLED else self.side

    @property
    def length(self) -> int:
        return self.side**2 + 2 * self.colour_side**2

    def __call__(self, data: bytes) -> bytes:
        pixels = replace(self.preprocessing, size=self.side, crop=1.0).pixels(data)
        if not self.colour_side:
            return pixels.tobytes()
        luma, *colour = Image.fromarray(pixels).convert("RGB", _TO_YCBCR).split()
        smaller = (plane.resize((self.colour_side,) * 2, Image.Resampling.BOX) for plane in colour)
        return b"".join(plane.tobytes() for plane in (luma, *smaller))


@dataclass(frozen=True)
class Pixels:
    """A validation record: the very pixels that `evaluate` would use."""

    preprocessing: Preprocessing

    @property
    def length(self) -> int:
        return self.preprocessing.size**2 * len(self.preprocessing.mean)

    def __call__(self, data: bytes) -> bytes:
        return self.preprocessing.pixels(data).tobytes()


def pack(photos: Photos, layout: Planes | Pixels) -> Records:
    """A row for each photo. A large pack is a memory map of a file in the cache, which later runs share."""
    shape = (len(photos), layout.length)
    if shape[0] * shape[1] <= LARGEST_IN_MEMORY:
        records = np.empty(shape, np.uint8)
        for row, record in _encode(photos, layout):
            records[row] = record
        return records
    look = layout.preprocessing
    key = hashlib.sha256(repr((type(layout).__name__, look.size, look.crop, look.squash, layout.length)).encode())
    key.update(photos.fingerprints.data)
    file = cache_folder() / "packs" / f"{key.hexdigest()[:24]}.pack"
    file.parent.mkdir(parents=True, exist_ok=True)
    # Of the ranks on a machine, one packs and the others wait.
    with FileLock(file.with_suffix(".lock")):
        if not file.exists() or file.stat().st_size != shape[0] * shape[1]:
            _write(file, photos, layout)
    return np.memmap(file, np.uint8, "r", shape=shape)


def _write(file: Path, photos: Photos, layout: Planes | Pixels) -> None:
    # The name is fixed so that a killed run's draft, which may be huge, does not stay behind.
    draft = file.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    needed, free = len(photos) * layout.length, shutil.disk_usage(file.parent).free
    if needed > free:
        raise PlacesbuildError(
            f"Packing the images needs {needed / 1e9:.1f} GB, and {file.parent} has {free / 1e9:.1f} GB free; "
            "delete old packs there, set PLACESBUILD_CACHE to a larger disk, or lower --size."
        )
    try:
        with draft.open("wb") as stream:
            for row, record in _encode(photos, layout):
                stream.seek(row * layout.length)
                stream.write(record.data)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def _encode(photos: Photos, layout: Planes | Pixels) -> Iterator[tuple[int, Records]]:
    """Each photo's row and record, in the order that is quickest to read."""
    order = photos.reading_order()
    blocks = parallel_map(_encode_batch, ((layout, refs) for refs in batches(photos[order].refs(), _BATCH)))
    with progress("Packing", len(photos)) as bar, reading_again():
        for rows, block in zip(batches(map(int, order), _BATCH), blocks, strict=True):
            yield from zip(rows, np.frombuffer(block, np.uint8).reshape(len(rows), -1), strict=True)
            bar.update(len(rows))


def _encode_batch(task: tuple[Callable[[bytes], bytes], list[ImageRef]]) -> bytes:
    layout, refs = task
    return b"".join(layout(ref.read()) for ref in refs)
