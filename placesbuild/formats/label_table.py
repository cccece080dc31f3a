"""A table of file names and labels, beside the images."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from placesbuild.errors import PlacesbuildError
from placesbuild.formats import folders
from placesbuild.formats.class_names import find_class_names, is_class_file, name_of
from placesbuild.formats.columns import meanings, provenance
from placesbuild.formats.dataset import Sample
from placesbuild.formats.file_finder import FileFinder
from placesbuild.formats.layout import (
    IMAGE_SUFFIXES,
    Samples,
    Unusable,
    in_split_order,
    inside,
    scan,
    split_called,
    split_mentioned,
)
from placesbuild.imaging.refs import FileRef
from placesbuild.tables import Row, column_key, read_lines, read_rows

_HEAD_ROWS = 500
_FILE_HEADINGS = ("filename", "file", "path", "filepath", "imagepath", "image", "imagename", "imageid", "name", "id")

log = logging.getLogger(__name__)


class _Table(NamedTuple):
    file: Path
    split: str | None
    skip: int
    """Rows of titles and headings."""
    columns: dict[str, int]
    """By meaning, with `file` among them."""
    header: list[str]


def read(path: Path) -> Samples | None:
    folder = path if path.is_dir() else path.parent
    candidates = _table_files(path)
    # Beside class folders, a table of credits or predictions must not be taken for the labels.
    guarded = bool(candidates) and path.is_dir() and _has_class_folders(path)
    candidates = [file for file in candidates if not guarded or _names_labels(file.name)]
    candidates = [file for file in candidates if not is_class_file(file.name)] or candidates
    if not candidates:
        return None
    files = FileFinder(folder)
    tables, faults = [], []
    for file, split in in_split_order(candidates, folder):
        try:
            table = _understand(file, split, files)
            if guarded and table.header and "label" not in meanings(tuple(table.header)):
                raise Unusable(f"{file} has no column headed 'label'.")
            tables.append(table)
        except Unusable as fault:
            faults.append(fault)
    if not tables:
        raise faults[0]
    tables = [table for table in tables if "submission" not in table.file.name.lower()] or tables
    tables = [table for table in tables if table.split] or tables
    tables = [table for table in tables if table.split or table.file.stem.lower() == "labels"] or tables
    if len({(table.split, table.file.parent) for table in tables}) < len(tables):
        rivals = ", ".join(table.file.name for table in tables)
        raise PlacesbuildError(f"{folder} has several label tables ({rivals}); name the one to read.")
    warn = cache(log.warning)
    names = cache(lambda: {} if any(is_class_file(table.file.name) for table in tables) else find_class_names([folder]))
    for cause in faults:
        warn("Left out: %s", str(cause))

    def samples() -> Iterator[Sample]:
        for table in tables:
            unlabelled = 0
            for sample in _samples(table, files, names):
                if sample.category:
                    yield sample
                else:
                    unlabelled += 1
            if unlabelled:
                warn("Left out the rows of %s that have no label: %d.", table.file, unlabelled)

    return samples


def _table_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path] if path.suffix.lower() in (".csv", ".tsv", ".txt", ".jsonl") else []
    for places in ([path], [path / name for name in scan(path)[0] if split_called(name)]):
        found = [folder / name for folder in places for name in scan(folder)[1] if _is_table(name.lower())]
        if found:
            return found
    return []


def _is_table(name: str) -> bool:
    is_text_table = name.endswith(".txt") and not is_class_file(name) and _names_labels(name)
    return name.endswith((".csv", ".tsv", ".jsonl")) or is_text_table


def _names_labels(name: str) -> bool:
    name = name.lower()
    return "predict" not in name and bool(re.search("label|metadata|annotation", name) or split_mentioned(name))


def _has_class_folders(path: Path) -> bool:
    samples = folders.read(path)
    categories = (sample.category for sample in samples()) if samples else iter(())
    first = next(categories, None)
    return any(category != first for category in categories)


def _rows(file: Path) -> Iterator[Row]:
    """A text file may have only a space between the name and the label."""
    if file.suffix.lower() == ".jsonl":
        yield from _json_rows(file)
        return
    spaced = file.suffix.lower() == ".txt"
    for line, cells in read_rows(file):
        yield Row(line, cells[0].split(maxsplit=1) if spaced and len(cells) == 1 else cells)


def _json_rows(file: Path) -> Iterator[Row]:
    header: list[str] = []
    for line, text in enumerate(read_lines(file), 1):
        try:
            record = dict(json.loads(text.strip() or "{}"))
        except (ValueError, TypeError):
            raise Unusable(f"{file}, line {line}: expected a JSON object.") from None
        if record and not header:
            yield Row(0, header := list(record))
        yield Row(line, ["" if record.get(key) is None else str(record[key]).strip() for key in header])


def _understand(file: Path, split: str | None, files: FileFinder) -> _Table:
    """Find the header, if any, and the columns, from the first rows."""
    head = [cells for _, cells in islice(_rows(file), _HEAD_ROWS)]
    hits = [{column for column, cell in enumerate(cells) if cell and files.matches(cell)} for cells in head]
    counts = Counter(column for columns in hits for column in columns)
    if not counts:
        for line, cells in islice(_rows(file), _HEAD_ROWS):
            for cell in cells:
                if cell.lower().endswith(IMAGE_SUFFIXES):
                    inside(cell.removeprefix(files.root), f"{file}, line {line}")
        raise Unusable(f"{file} names none of the images under {files.root.rstrip('/')}.")
    first = next(number for number, columns in enumerate(hits) if columns)
    headed = [number for number in range(first) if _is_header(head[number])]
    header = head[headed[-1]] if headed else []
    keys = dict(enumerate(map(column_key, header)))
    named = [column for key in _FILE_HEADINGS for column in counts if keys.get(column) == key]
    # Labels or row numbers may happen to be the stems of files, but they repeat or have no suffix.
    file_column = (named or sorted(counts, key=lambda column: _unlike_file_names(head, hits, column)))[0]
    columns = {meaning: header.index(heading) for meaning, heading in meanings(tuple(header)).items()}
    body = [cells for cells, found in zip(head, hits, strict=True) if file_column in found]
    columns = _with_unnamed_columns(file, body, {**columns, "file": file_column})
    if headed:
        return _Table(file, split, headed[-1] + 1, columns, header)
    labels = {_cell(cells, columns["label"]) for cells in body}
    is_data = (
        _cell(cells, columns["label"]) in labels or _cell(cells, file_column).lower().endswith(IMAGE_SUFFIXES)
        for cells in head[:first]
    )
    return _Table(file, split, next((number for number, data in enumerate(is_data) if data), first), columns, header)


def _is_header(cells: list[str]) -> bool:
    named = "label" in meanings(tuple(cells)) or any(column_key(cell) in _FILE_HEADINGS for cell in cells)
    return named and len(cells) > 1


def _unlike_file_names(head: list[list[str]], hits: list[set[int]], column: int) -> tuple[int, int]:
    names = {cells[column] for cells, found in zip(head, hits, strict=True) if column in found}
    return -sum(name.lower().endswith(IMAGE_SUFFIXES) for name in names), -len(names)


def _with_unnamed_columns(file: Path, body: list[list[str]], columns: dict[str, int]) -> dict[str, int]:
    """Without a heading, the split column is known by its values, and the label's is the one that is left."""
    if "label" in columns:
        return columns
    free = [column for column in range(max(map(len, body))) if column not in columns.values()]
    values = {column: found for column in free if (found := {_cell(cells, column) for cells in body} - {""})}
    splits = [column for column in values if all(map(split_called, values[column]))]
    if splits and len(values) > 1:
        columns = {"split": splits[0], **columns}
        del values[splits[0]]
    if len(values) > 1:
        values = {column: found for column, found in values.items() if len(found) < len(body)} or values
    if len(values) != 1 or (splits and "split" not in columns):
        cause = "several columns that could be the label" if len(values) > 1 else "no column of labels"
        raise Unusable(f"{file} has {cause}; give the right column the heading 'label'.")
    return {**columns, "label": next(iter(values))}


def _cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def _samples(table: _Table, files: FileFinder, names: Callable[[], dict[int, str]]) -> Iterator[Sample]:
    folder = table.file.parent
    for line, cells in islice(_rows(table.file), table.skip, None):
        values = {meaning: _cell(cells, column) for meaning, column in table.columns.items()}
        if cells == table.header or not values["file"]:
            continue
        where = f"{table.file}, line {line}"
        name = inside(values["file"].removeprefix(files.root), where)
        split = split_called(values["split"]) if values.get("split") else table.split
        if values.get("split") and not split:
            raise PlacesbuildError(f"{where}: '{values['split']}' is not a split; use train, val or test.")
        found = files.matches(name, (split or "", values["label"]))
        if len(found) > 1:
            raise PlacesbuildError(f"{where}: '{name}' could be {found[0]} or {found[1]}; give its whole path.")
        path = files.root + found[0] if found else os.path.join(folder, name)
        label = values["label"]
        category = name_of(int(label), names(), where) if label.isdecimal() and names() else label
        yield Sample(FileRef(path), path, category, split, **provenance(values))
