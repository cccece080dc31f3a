"""Reading text lists and tables as people save and type them."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from placesbuild.errors import PlacesbuildError

SEPARATORS = "\t;,|"
COMMENT = re.compile(r"#+( |$)|```")
"""Matches at the start of a line that holds no data."""

_SAMPLE_BYTES = 2**20
_SAMPLE_LINES = 200
_LONGEST_LINE = 2**22  # characters
_MOST_LINES_IN_ROW = 200
_ONE_CELL = "\x1f"  # The unit separator, which no list holds.
# No Western word looks like this; Korean, Chinese or Russian in a legacy encoding does.
_MISREAD = re.compile(r"[\xa1-\xff]{4}")
_INVISIBLE = "\ufeff\u200b\u2060\x1a"


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_lines(path: Path) -> Iterator[str]:
    """Stream a UTF-8, UTF-16 or Windows-1252 file, gzipped or not, with any line ends."""
    try:
        with path.open("rb") as raw, gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw as stream:
            encoding = _encoding(path, stream.read(_SAMPLE_BYTES))
            stream.seek(0)
            with io.TextIOWrapper(stream, encoding) as text:
                while line := text.readline(_LONGEST_LINE):
                    if len(line) == _LONGEST_LINE:
                        raise PlacesbuildError(f"{path} has a line of over {_LONGEST_LINE:,} characters.")
                    yield line
    except UnicodeError:
        raise PlacesbuildError(f"{path} is not in one text encoding throughout; save it as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise PlacesbuildError(f"{path} is a damaged or unfinished gzip file.") from None


def _encoding(path: Path, sample: bytes) -> str:
    if sample.isascii() and b"\0" not in sample:
        return "utf_8"  # Most lists are plain ASCII, and are spared the import.
    from charset_normalizer import from_bytes

    if len(sample) == _SAMPLE_BYTES and not sample.startswith((b"\xff\xfe", b"\xfe\xff")):
        sample = sample.rstrip(bytes(range(128, 256)))  # The last character may be cut in two.
    allowed = ["utf_8", "utf_16", "cp1252"]
    matches = from_bytes(sample, cp_isolation=allowed, threshold=100.0, preemptive_behaviour=False)
    # Text that is valid UTF-8 is UTF-8, however odd its words.
    match = next((match for match in matches if "utf_8" in match.could_be_from_charset), matches.best())
    if match is None or "\0" in str(match):
        raise PlacesbuildError(f"{path} is not a text file; save it as CSV in UTF-8.")
    if match.encoding == "cp1252" and _MISREAD.search(str(match)):
        raise PlacesbuildError(f"{path} is in an unknown text encoding; save it as UTF-8.")
    return "utf_8_sig" if "utf_8" in match.could_be_from_charset else match.encoding


def read_rows(path: Path, is_one_cell: Callable[[str], bool] = lambda line: False) -> Iterator[Row]:
    """Stream the rows that hold something, with cells trimmed. Lines that begin with `# ` are comments.

    A file most of whose lines satisfy `is_one_cell` is a plain list, even if they hold commas.
    """
    lines = read_lines(path)
    head = list(islice(lines, _SAMPLE_LINES))
    sample = [line.strip("\n") for line in head if line.strip() and not COMMENT.match(line)]
    if head and re.fullmatch(r"sep=[^\w\"]\n", head[0], re.IGNORECASE):
        separator, head[0] = head[0][4], "\n"
    else:
        separator = _separator(sample, is_one_cell)
    widths = Counter(_widths(sample, separator))
    width = max(widths, key=lambda count: widths[count], default=1)
    numbered = enumerate(chain(head, lines), 1)
    ahead: deque[tuple[int, str]] = deque()
    while entry := ahead.popleft() if ahead else next(numbered, None):
        number, line = entry
        if COMMENT.match(line):
            continue
        cells = _split_quoted(line, separator) if '"' in line else line.split(separator)
        if cells is None and separator != _ONE_CELL:
            ahead.extend(islice(numbered, _MOST_LINES_IN_ROW - len(ahead)))
            cells = _join_lines(line, ahead, separator, width)
        if cells is None:  # The quotation marks are part of the text, as in a TSV that quotes nothing.
            cells = line.split(separator)
            if len(cells) > width:
                raise PlacesbuildError(f"{path}, line {number}, has a quotation mark that is not closed.")
        trimmed = [cell.strip().strip(_INVISIBLE) for cell in cells]
        if any(trimmed):
            yield Row(number, trimmed)


def _split_quoted(text: str, separator: str) -> list[str] | None:
    """None unless the text is one well-formed row."""
    padded = re.compile(rf'" +(?={re.escape(separator)}|$)')
    for spelling in (text, padded.sub('"', text)):
        try:
            (cells,) = csv.reader([spelling], delimiter=separator, skipinitialspace=True, strict=True)
        except csv.Error:
            continue
        return cells
    return None


def _join_lines(line: str, ahead: deque[tuple[int, str]], separator: str, width: int) -> list[str] | None:
    """The row that a quoted line break continues; None if there is none."""
    # Many TSV files quote nothing, and a later inch mark would seem to close a stray quotation mark.
    if not ahead or (separator == "\t" and line.count("\t") == ahead[0][1].count("\t") == width - 1):
        return None
    lines = chain([line], (text for _, text in ahead))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    for _ in range(reader.line_num - 1):
        ahead.popleft()
    return cells


def _widths(lines: list[str], separator: str) -> list[int]:
    """The number of cells in each row of a sample, or in each line if its quotation marks do not pair up."""
    widths = []
    try:
        for cells in csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True):
            widths.append(len(cells))
    except csv.Error:
        if len(widths) < _SAMPLE_LINES // 10:  # Else the sample may only have ended inside a cell.
            return [len(next(csv.reader([line[:10_000]], delimiter=separator))) for line in lines]
    return widths


def _separator(lines: list[str], is_one_cell: Callable[[str], bool]) -> str:
    """The separator that splits the most rows, so that a title or a stray comma does not decide."""
    if 2 * sum(is_one_cell(line.strip()) for line in lines) >= len(lines):
        return _ONE_CELL
    shares = {mark: 1 - widths.count(1) / len(widths) for mark in SEPARATORS if (widths := _widths(lines, mark))}
    best = max(shares, key=lambda mark: shares[mark])
    # Under a header, most rows may leave out an optional cell.
    has_header = re.fullmatch(rf"\w[\w ]*({re.escape(best)}\w[\w ]*)+", lines[0])
    return best if shares[best] >= 0.5 or has_header else _ONE_CELL


def column_key(heading: str) -> str:
    """`Image URL`, `image_url` and `imageUrl` are one heading."""
    return "".join(filter(str.isalnum, heading.casefold()))


def find_columns(header: Sequence[str], headings: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The position of each field that the header has, given the keys of its possible headings, best first."""
    keys = [column_key(cell) for cell in header]
    found = {field: next((key for key in choices if key in keys), None) for field, choices in headings.items()}
    return {field: keys.index(key) for field, key in found.items() if key}
