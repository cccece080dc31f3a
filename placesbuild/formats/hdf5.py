"""HDF5: an array of pixels or of encoded files, and an array of labels, for each split."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from placesbuild.formats.arrays import encode_array
from placesbuild.formats.class_names import name_of
from placesbuild.formats.columns import by_meaning, meanings, provenance
from placesbuild.formats.dataset import Sample
from placesbuild.formats.layout import Samples, Unusable, find_files, in_split_order, split_mentioned
from placesbuild.imaging.refs import FileRef

_CLASS_ARRAYS = ("classes", "list_classes", "class_names", "label_names", "categories")
_ROWS_AT_ONCE = 4096
_ROWS_FOR_RANGE = 64


class Hdf5Ref(NamedTuple):
    path: str
    array: str
    row: int
    levels: tuple[float, float] | None
    """The values of black and white; None for an encoded file."""

    def read(self) -> bytes:
        value = _open_array(self.path, self.array, FileRef(self.path).stamp())[self.row]
        return encode_array(value, *self.levels) if self.levels else bytes(value)

    def stamp(self) -> str:
        return f"{FileRef(self.path).stamp()}#{self.array}/{self.row}"


@lru_cache(maxsize=8)
def _open_array(path: str, array: str, stamp: str) -> Any:
    """h5py has one lock around all of its calls, so threads can share what this returns."""
    return _open(path)[array]


def _open(path: str) -> Any:
    import h5py

    return h5py.File(path, "r", rdcc_nbytes=2**26)


def read(path: Path) -> Samples | None:
    files = find_files(path, lambda name: name.endswith((".h5", ".hdf5", ".hdf")), depth=1)
    if not files:
        return None

    def samples() -> Iterator[Sample]:
        for file, split in in_split_order(files, path if path.is_dir() else path.parent):
            try:
                opened = _open(str(file))
            except OSError:
                raise Unusable(f"{file} is not a whole HDF5 file, or another program is writing it.") from None
            with opened:
                yield from _file_samples(str(file), opened, split)

    return samples


def _file_samples(path: str, file: Any, split: str | None) -> Iterator[Sample]:
    import h5py

    arrays: list[Any] = []
    # This passes over links to other files; the test below, over arrays whose data lie in them.
    file.visititems(lambda _, item: arrays.append(item) if isinstance(item, h5py.Dataset) and item.shape else None)
    if any(array.external or array.is_virtual for array in arrays):
        raise Unusable(f"{path} points outside the dataset, to data in other files.")
    class_arrays = [array for array in arrays if _base_name(array) in _CLASS_ARRAYS and _is_text(array)]
    others = [array for array in arrays if all(array is not listed for listed in class_arrays)]
    pictures = list(filter(_holds_images, others))
    if not pictures:
        raise Unusable(f"{path} holds no array of images.")
    listed = class_arrays[0][:] if class_arrays else file.attrs.get("classes", ())
    names = {number: _text(name) for number, name in enumerate(listed)}
    for images in pictures:
        columns = _columns(path, images, [array for array in others if not _holds_images(array)])
        levels = _levels(images) if images.ndim > 1 else None
        own_split, array = split_mentioned(images.name) or split, images.name.lstrip("/")
        for row, values in enumerate(_rows(columns, len(images))):
            label = values["label"]
            if label != -1 and label != "":
                category = label if isinstance(label, str) else name_of(label, names, path)
                ref = Hdf5Ref(path, array, row, levels)
                yield Sample(ref, f"{path}#{array}/{row}", category, own_split, **provenance(values))


def _base_name(array: Any) -> str:
    return str(array.name).rpartition("/")[2]


def _is_text(array: Any) -> bool:
    import h5py

    return h5py.check_string_dtype(array.dtype) is not None


def _text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _holds_images(array: Any) -> bool:
    import h5py

    if array.ndim == 1:
        return bool(h5py.check_vlen_dtype(array.dtype) == "uint8")
    has_channels = array.ndim == 4 and not {array.shape[1], array.shape[3]}.isdisjoint((1, 3, 4))
    return array.dtype.kind in "uif" and (array.ndim == 3 or has_channels)


def _columns(path: str, images: Any, arrays: list[Any]) -> dict[str, Any]:
    """The arrays that describe these images, by meaning."""
    beside = {
        _base_name(array): array
        for array in arrays
        if array.ndim <= 2
        and (len(array) == len(images) or array.shape == (1, len(images)))
        and split_mentioned(array.name) == split_mentioned(images.name)
    }
    nearest = {name: array for name, array in beside.items() if array.parent == images.parent} or beside
    columns = {meaning: array for meaning, array in by_meaning(nearest).items() if meaning != "split"}
    if "label" not in columns:
        labelled = [name for name in nearest if any("label" in meanings((word,)) for word in name.split("_"))]
        choices = labelled or list(nearest)
        if len(choices) != 1:
            found = f"could be {' or '.join(choices)}; call the right one 'labels'" if choices else "are missing"
            raise Unusable(f"{path}: the labels of {images.name} {found}.")
        columns["label"] = nearest[choices[0]]
    return columns


def _rows(columns: dict[str, Any], count: int) -> Iterator[dict[str, Any]]:
    for start in range(0, count, _ROWS_AT_ONCE):
        block = (_values(array, slice(start, start + _ROWS_AT_ONCE), count) for array in columns.values())
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*block, strict=True))


def _values(array: Any, rows: slice, count: int) -> list[Any]:
    """Text or whole numbers, from a column, a row or a one-hot matrix."""
    values = array[rows] if len(array) == count else array[0, rows]
    if _is_text(array):
        return list(map(_text, values.ravel()))
    where = f"{array.file.filename}: {array.name}"
    if values.size > len(values):
        if ((values != 0).sum(axis=1) != 1).any():
            raise Unusable(f"{where} does not give each image exactly one label.")
        values = values.argmax(axis=1)
    if values.dtype.kind not in "uifb" or (values % 1 != 0).any():
        raise Unusable(f"{where} holds neither names nor whole numbers.")
    return list(map(int, values.ravel()))


def _levels(images: Any) -> tuple[float, float]:
    """The narrowest usual range that holds a spread of the images, or else their own range."""
    if images.dtype == "uint8" or not len(images):
        return 0, 255
    some = images[:: max(1, len(images) // _ROWS_FOR_RANGE)]
    low, high = float(some.min()), float(some.max())
    usual = ((0, 1), (-1, 1), (0, 255), (0, 65535))
    return next(((black, white) for black, white in usual if black <= low and high <= white), (low, high))
