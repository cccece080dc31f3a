"""Any number of labelled images in little memory: 73 bytes for each, with their paths and URLs in a temporary file."""

import pickle
import struct
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import NDArray

from placesbuild.formats.dataset import SPLITS, Sample
from placesbuild.imaging.measurement import BLANK_CONTRAST, EXTENSIONS, Measurement
from placesbuild.imaging.refs import ImageRef
from placesbuild.strata import Rows
from placesbuild.workspace.cache import cache_folder

Flags = NDArray[np.bool_]

_SPLITS = (*SPLITS, None)
_FORMATS = ("", *EXTENSIONS)  # The empty one marks an image that has not been measured.
_MEASUREMENT = struct.Struct("<32sBIIIqBf")
_RECORD = struct.Struct(f"{_MEASUREMENT.format}HIBQ")
_COLUMNS = np.dtype(
    [
        *(("fingerprint", ">u8"), ("rest of the digest", "V24"), ("format", "u1"), ("bytes", "<u4")),
        *(("width", "<u4"), ("height", "<u4"), ("phash", "<i8"), ("contrast", "u1"), ("flatness", "<f4")),
        *(("dataset", "<u2"), ("category", "<u4"), ("split", "u1"), ("end of the name", "<u8")),
    ]
)
_END = struct.Struct("<Q")
_UNMEASURED = Measurement(b"", "", 0, 0, 0, 0, 0, 0.0)
_NAMES_IN_MEMORY = 2**26  # bytes
_ROWS_AT_ONCE = 4096


class Photo(NamedTuple):
    """It is a Picture."""

    ref: ImageRef
    origin: str
    category: str
    split: str | None
    measurement: Measurement


def pack_measurement(image: Measurement) -> bytes:
    return _MEASUREMENT.pack(image.digest, _FORMATS.index(image.format), *image[2:])


class _Store:
    """A record for each sample, in the order in which they came. Threads can read it at once."""

    def __init__(self, datasets: Iterable[Iterable[Sample]]) -> None:
        # Not the system's temporary folder, which is often held in memory.
        self._names = tempfile.SpooledTemporaryFile(_NAMES_IN_MEMORY, dir=str(cache_folder()))  # noqa: SIM115
        weakref.finalize(self, self._names.close)
        self._lock, self.records = threading.Lock(), bytearray()
        codes: dict[str, int] = {}
        end = 0
        for dataset, samples in enumerate(datasets):
            for ref, origin, category, split, image, *_ in samples:
                end += self._names.write(pickle.dumps((ref, origin)))
                digest, format, *sizes = image or _UNMEASURED
                label = dataset, codes.setdefault(category, len(codes)), _SPLITS.index(split)
                self.records += _RECORD.pack(digest, _FORMATS.index(format), *sizes, *label, end)
        self.categories = list(codes)
        self.columns = np.frombuffer(self.records, _COLUMNS)

    def name(self, position: int) -> tuple[ImageRef, str]:
        (start,) = _END.unpack_from(self.records, position * _RECORD.size - _END.size) if position else (0,)
        (end,) = _END.unpack_from(self.records, (position + 1) * _RECORD.size - _END.size)
        with self._lock:
            self._names.seek(start)
            return pickle.loads(self._names.read(end - start))  # type: ignore[no-any-return]

    def photo(self, position: int) -> Photo:
        digest, format, *sizes, _, category, split, _ = _RECORD.unpack_from(self.records, position * _RECORD.size)
        image = Measurement(digest, _FORMATS[format], *sizes)
        return Photo(*self.name(position), self.categories[category], _SPLITS[split], image)


class Photos(Sequence[Photo]):
    """Some of the listed samples, in some order. Each array property has a value for each of them."""

    def __init__(self, store: _Store, positions: Rows) -> None:
        self._store = store
        self.positions = positions
        """Among all that were listed."""
        self.category_names = store.categories
        """Of all that were listed, as they first came."""

    def __len__(self) -> int:
        return len(self.positions)

    @overload
    def __getitem__(self, rows: int) -> Photo: ...

    @overload
    def __getitem__(self, rows: slice | Rows | Flags) -> "Photos": ...

    def __getitem__(self, rows: int | slice | Rows | Flags) -> "Photo | Photos":
        chosen = self.positions[rows]
        return Photos(self._store, chosen) if np.ndim(chosen) else self._store.photo(int(chosen))

    def __iter__(self) -> Iterator[Photo]:
        return map(self._store.photo, map(int, self.positions))

    def refs(self) -> Iterator[ImageRef]:
        return (self._store.name(position)[0] for position in map(int, self.positions))

    def digests(self) -> Iterator[bytes]:
        column = np.ndarray(len(self._store.columns), "V32", self._store.records, strides=_RECORD.size)
        for start in range(0, len(self), _ROWS_AT_ONCE):
            yield from column[self.positions[start : start + _ROWS_AT_ONCE]].tolist()

    def reading_order(self) -> Rows:
        """The rows as their datasets store them. Parquet gives up one image only by unpacking its neighbours too."""
        return self.positions.argsort(kind="stable")

    def record(self, row: int, measurement: bytes) -> None:
        """Store what `pack_measurement` gave."""
        start = int(self.positions[row]) * _RECORD.size
        self._store.records[start : start + _MEASUREMENT.size] = measurement

    def _column(self, name: str, kind: type[np.generic] | None = None) -> NDArray[Any]:
        return np.asarray(self._store.columns[name][self.positions], kind)

    @property
    def datasets(self) -> NDArray[np.uint16]:
        """Positions among the datasets that were listed."""
        return self._column("dataset")

    @property
    def categories(self) -> NDArray[np.uint32]:
        """Positions in `category_names`."""
        return self._column("category")

    @property
    def splits(self) -> NDArray[np.uint8]:
        """TRAIN, VAL, TEST or NO_SPLIT."""
        return self._column("split")

    @property
    def measured(self) -> Flags:
        return self._column("format", np.bool_)

    @property
    def fingerprints(self) -> NDArray[np.uint64]:
        """The first 64 bits of the digests, which sort as the digests do."""
        return self._column("fingerprint", np.uint64)

    @property
    def hashes(self) -> NDArray[np.uint64]:
        return self._column("phash").view(np.uint64)

    @property
    def blank(self) -> Flags:
        return self._column("contrast") <= BLANK_CONTRAST

    @property
    def shorter_sides(self) -> NDArray[np.uint32]:
        return np.asarray(np.minimum(self._column("width"), self._column("height")))

    @property
    def pixel_counts(self) -> NDArray[np.uint32]:
        return np.asarray(self._column("width") * self._column("height"))

    def marks(self, smallest_hashed: int = 0) -> NDArray[np.uint64]:
        """Equal for plain copies: the perceptual hash, or the fingerprint of an image too blank or small for one."""
        return np.where(self.blank | (self.shorter_sides < smallest_hashed), self.fingerprints, self.hashes)

    def present_categories(self) -> list[str]:
        return [self.category_names[code] for code in np.flatnonzero(np.bincount(self.categories))]

    def labels(self, numbers: dict[str, int]) -> Rows:
        """Each photo's number by its category's name, or -1."""
        return np.array([numbers.get(name, -1) for name in self.category_names], np.int64)[self.categories]


def list_photos(*datasets: Iterable[Sample]) -> Photos:
    """No image is read: `survey` measures those that their dataset has not."""
    store = _Store(datasets)
    return Photos(store, np.arange(len(store.columns)))
