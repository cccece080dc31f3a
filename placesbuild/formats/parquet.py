"""Parquet as Hugging Face and img2dataset write it: a column of encoded images and a column of labels."""

import json
import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from placesbuild.formats.class_names import find_class_names
from placesbuild.formats.columns import meanings
from placesbuild.formats.dataset import Sample
from placesbuild.formats.layout import Samples, Unusable, find_files, in_split_order, inside
from placesbuild.formats.records import sample_of
from placesbuild.imaging.measurement import UnreadableImage
from placesbuild.imaging.refs import FileRef

_reading = threading.Lock()


class ParquetRef(NamedTuple):
    path: str
    column: str
    row_group: int
    row: int

    def read(self) -> bytes:
        import pyarrow

        try:
            with _reading:  # So that threads share one copy of a row group.
                column = _row_group(self.path, FileRef(self.path).stamp(), self.column, self.row_group)
        except pyarrow.ArrowInvalid:
            raise UnreadableImage("damaged Parquet file") from None
        value = column[self.row].as_py()
        if isinstance(value, dict) and value["bytes"] is None and value.get("path"):
            return FileRef(str(Path(self.path).parent / inside(value["path"], self.path))).read()
        return bytes((value["bytes"] if isinstance(value, dict) else value) or b"")

    def stamp(self) -> str:
        return f"{FileRef(self.path).stamp()}#{self.column}/{self.row_group}/{self.row}"


@lru_cache(maxsize=8)
def _open(path: str, stamp: str) -> Any:
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(path)


@lru_cache(maxsize=2)
def _row_group(path: str, stamp: str, column: str, number: int) -> Any:
    return _open(path, stamp).read_row_group(number, [column], use_threads=False)[column]


def read(path: Path) -> Samples | None:
    files = find_files(path, lambda name: name.endswith(".parquet"), depth=3)
    if not files:
        return None
    folder = path if path.is_dir() else path.parent

    def samples() -> Iterator[Sample]:
        import pyarrow
        import pyarrow.parquet

        for file, split in in_split_order(files, folder):
            try:
                with pyarrow.parquet.ParquetFile(file) as table:
                    yield from _file_samples(str(file), table, split, folder)
            except pyarrow.ArrowInvalid:
                raise Unusable(f"{file} is not a whole Parquet file.") from None

    return samples


def _file_samples(path: str, table: Any, split: str | None, folder: Path) -> Iterator[Sample]:
    schema = table.schema_arrow
    images = sorted((field.name for field in schema if _holds_images(field.type)), key=lambda name: name != "image")
    if not images:
        raise Unusable(f"{path} has no column of images.")
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features") or {}
    declared = {name: kind["names"] for name, kind in features.items() if isinstance(kind, dict) and "names" in kind}
    columns = dict(meanings(tuple(schema.names)))
    if declared:
        columns["label"] = meanings(tuple(declared)).get("label", next(iter(declared)))
    if "label" not in columns:
        raise Unusable(f"{path} has no column of labels among {', '.join(schema.names)}; call it 'label'.")
    names = dict(enumerate(declared.get(columns["label"], ()))) or find_class_names([folder])
    if "error_message" in schema.names:  # img2dataset keeps a row for each failed download.
        columns["failure"] = "error_message"
    start = 0
    for group in range(table.num_row_groups):
        block = table.read_row_group(group, list(columns.values()), use_threads=False)
        for row, cells in enumerate(zip(*(block[name].to_pylist() for name in columns.values()), strict=True)):
            values = dict(zip(columns, cells, strict=True))
            ref = ParquetRef(path, images[0], group, row)
            if not values.get("failure") and (sample := sample_of(ref, f"{path}#{start + row}", split, values, names)):
                yield sample
        start += len(block)


def _holds_images(kind: Any) -> bool:
    from pyarrow import types

    if types.is_struct(kind):
        return bool(kind.get_field_index("bytes") >= 0)
    return bool(types.is_binary(kind) or types.is_large_binary(kind))
