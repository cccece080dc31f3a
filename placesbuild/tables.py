"""Reading text lists and tables as people save and type them."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from placesbuild.errors import PlacesbuildError

_SAMPLE_BYTES = 2**22
_SAMPLE_LINES = 200
SEPARATORS = "\t;,|"


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_lines(path: Path) -> Iterator[str]:
    """Stream a UTF-8, UTF-16 or Windows-1252 file, with any line ends."""
    from charset_normalizer import from_bytes

    with path.open("rb") as stream:
        sample = stream.read(_SAMPLE_BYTES) + stream.readline(_SAMPLE_BYTES)
    encodings = ["utf_8", "utf_16", "cp1252"]
    match = from_bytes(sample, cp_isolation=encodings, threshold=1.0).best()
    if match is None or "\0" in str(match):
        raise PlacesbuildError(f"{path} is not a text file; save it as CSV in UTF-8.")
    try:
        with path.open(encoding=match.encoding.replace("utf_8", "utf_8_sig").replace("ascii", "utf_8")) as text:
            yield from text
    except UnicodeError:
        raise PlacesbuildError(f"{path} mixes text encodings; save it as UTF-8.") from None


def read_rows(path: Path, is_one_cell: Callable[[str], bool] = lambda line: False) -> Iterator[Row]:
    """Stream the rows that hold something, with cells trimmed. Lines that begin with `#` are comments.

    A file most of whose lines satisfy `is_one_cell` is a plain list, even if they hold commas.
    """
    lines = read_lines(path)
    head = list(islice(lines, _SAMPLE_LINES))
    if head and head[0].lower().startswith("sep=") and len(head[0].rstrip("\n")) == 5:
        separator, head[0] = head[0][4], "\n"
    else:
        separator = _separator([line for line in head if line.strip() and line[0] != "#"], is_one_cell)
    uncommented = ("\n" if line.startswith(("# ", "#\n")) else line for line in chain(head, lines))
    reader = csv.reader(uncommented, delimiter=separator, skipinitialspace=True, strict=False)
    try:
        for cells in reader:
            trimmed = [cell.strip() for cell in cells]
            if any(trimmed):
                yield Row(reader.line_num, trimmed)
    except csv.Error as error:
        raise PlacesbuildError(f"{path}, line {reader.line_num}: {error}.") from None


def _separator(lines: list[str], is_one_cell: Callable[[str], bool]) -> str:
    """The separator that splits the most lines, so that a title or a stray comma does not decide."""
    split_lines = {
        mark: sum(len(next(csv.reader([line[:10_000]], delimiter=mark))) > 1 for line in lines) for mark in SEPARATORS
    }
    best = max(split_lines, key=lambda mark: split_lines[mark])
    if 2 * split_lines[best] < len(lines) or 2 * sum(is_one_cell(line.strip()) for line in lines) > len(lines):
        return "\x1f"  # The unit separator, which no list holds: each line is one cell.
    return best


def column_key(heading: str) -> str:
    """`Image URL`, `image_url` and `imageUrl` are one heading."""
    return "".join(filter(str.isalnum, heading.casefold()))


def find_columns(header: Sequence[str], headings: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The position of each field that the header has, given the keys of its possible headings, best first."""
    keys = [column_key(cell) for cell in header]
    found = {field: next((key for key in choices if key in keys), None) for field, choices in headings.items()}
    return {field: keys.index(key) for field, key in found.items() if key}
