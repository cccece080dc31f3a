"""IDX, the format of MNIST: a file of images and a file of labels for each split, gzipped or not."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.arrays import portable_map
from placesbuild.formats.class_names import find_class_names, name_of
from placesbuild.formats.dataset import Sample
from placesbuild.formats.layout import Samples, find_files, in_split_order
from placesbuild.imaging.refs import FileRef

_IMAGES = re.compile(r"images[-.]idx3-ubyte(\.gz)?$")
_UNSIGNED_BYTES = b"\0\0\x08"
_MAX_UNPACKED = 2**30


class IdxRef(NamedTuple):
    path: str
    row: int
    height: int
    width: int

    def read(self) -> bytes:
        size = self.height * self.width
        pixels = _read(self.path, 16 + self.row * size, size)
        return portable_map(pixels, self.width, self.height, 1)

    def stamp(self) -> str:
        return f"{FileRef(self.path).stamp()}#{self.row}"


def read(path: Path) -> Samples | None:
    files = find_files(path, _IMAGES.search, depth=2)
    # torchvision leaves each file both packed and unpacked.
    files = [file for file in files if not (file.suffix == ".gz" and file.with_suffix("") in files)]
    if not files:
        return None
    folder = path if path.is_dir() else path.parent
    names = find_class_names([folder])

    def samples() -> Iterator[Sample]:
        for file, split in in_split_order(files, folder):
            labels_file = _labels_file(file)
            count, height, width = _shape(file, 3)
            if _shape(labels_file, 1) != (count,):
                raise PlacesbuildError(f"{labels_file} does not have a label for each of the {count:,} images.")
            own_split, where = "test" if "t10k" in file.name else split, str(file)
            for row, label in enumerate(_read(str(labels_file), 8, count)):
                category = name_of(label, names, where)
                yield Sample(IdxRef(where, row, height, width), f"{where}#{row}", category, own_split)

    return samples


def _labels_file(images: Path) -> Path:
    name = re.sub(r"images([-.])idx3", r"labels\1idx1", images.name).removesuffix(".gz")
    for file in (images.with_name(name), images.with_name(f"{name}.gz")):
        if file.is_file():
            return file
    raise PlacesbuildError(f"{images} has no {name} beside it.")


def _shape(file: Path, dimensions: int) -> tuple[int, ...]:
    size = 4 + 4 * dimensions
    header = _read(str(file), 0, size)
    if len(header) < size or header[:4] != _UNSIGNED_BYTES + bytes([dimensions]):
        raise PlacesbuildError(f"{file} is not an IDX file of bytes in {dimensions} dimensions.")
    shape = struct.unpack(f">{dimensions}I", header[4:])
    if not _read(str(file), size + math.prod(shape) - 1, 1):
        raise PlacesbuildError(f"{file} is cut short.")
    return shape


def _read(path: str, offset: int, size: int) -> bytes:
    if path.endswith(".gz"):
        return _unpacked(path, FileRef(path).stamp())[offset : offset + size]
    with open(path, "rb", buffering=0) as stream:
        stream.seek(offset)
        return stream.read(size)


@lru_cache(maxsize=4)
def _unpacked(path: str, stamp: str) -> bytes:
    """Gzip cannot be read from the middle, so each process keeps the whole file."""
    try:
        with gzip.open(path) as stream:
            data = stream.read(_MAX_UNPACKED)
            if stream.read(1):
                raise PlacesbuildError(f"{path} unpacks to more than 1 GiB; gunzip it first.")
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise PlacesbuildError(f"{path} is not a whole gzip file.") from None
    return data
