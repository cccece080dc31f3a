"""Lists of image URLs: text, CSV, TSV, JSON Lines and Parquet, read as a stream."""

import json
import logging
import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice, takewhile
from pathlib import Path

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.files import as_typed
from placesbuild.provenance import Credit, Hit
from placesbuild.sources import fields
from placesbuild.sources.licenses import family_of
from placesbuild.tables import COMMENT, SEPARATORS, Row, find_columns, read_lines, read_rows

Listed = tuple[int, dict[str, str]]
"""A line or row number, and the row's cells by field."""

_HEADINGS = {
    "url": (
        *("imageurl", "imgurl", "photoimageurl", "downloadurl", "originalurl", "url", "urls", "imageurls", "photourl"),
        *("uri", "imagelink", "link", "links", "src", "origin"),
    ),
    "category": ("category", "categoryname", "classname", "class", "labelname", "label"),
    "sha256": ("sha256", "checksum"),
    "license": ("license", "licence", "licensename"),
    "license_url": ("licenseurl", "licenceurl"),
    "author": ("author", "creator", "photographer"),
    "title": ("title",),
    "page": ("page", "pageurl", "landingurl", "originallandingurl", "foreignlandingurl"),
}
_SAMPLE_ROWS = 200
_URL = re.compile(r"https?://", re.IGNORECASE)
_SHA256 = re.compile(r"[0-9a-f]{64}")
_LABEL_AFTER_FILE = re.compile(r"\.(jpe?g|png|gif|webp|avif|bmp|tiff?)[,;|][^.=]*$", re.IGNORECASE)
_LABEL_AFTER_ANYTHING = re.compile(r"^[^;|]*[,;] ?([^\W\d][^.=%&;|]*)?$")
_FILE_END = re.compile(r"\.(jpe?g|png|gif|webp|avif|bmp|tiff?)$", re.IGNORECASE)
_PARAMETERS = re.compile(r"[^,]*\?[^,]*(,[\d.]+|,[^,]*=[^,]*)+")
_NO_CREDIT = Credit()

log = logging.getLogger(__name__)


def read_urls(path: Path | str, category: str | None = None) -> Iterator[tuple[Hit, str]]:
    """Each row's hit and category: its own, else `category`, else the file's stem.

    A file that is no list of URLs is refused at once. Unusable URLs are passed on, to be rejected and counted.
    """
    path = Path(path)
    if not path.is_file():
        raise UsageError(f"{path} is not a regular file." if path.exists() else f"There is no file of URLs at {path}.")
    rows = _rows(path, category)
    head = list(islice(rows, 1))
    if not head:
        raise PlacesbuildError(f"{path} lists no URLs.")
    default = (category or "").strip() or Path(path.name.removesuffix(".gz")).stem
    return ((_hit(path, number, cells), cells.get("category") or default) for number, cells in chain(head, rows))


def _hit(path: Path, number: int, cells: dict[str, str]) -> Hit:
    url = cells.get("url", "")
    if cells.keys() <= {"url", "category"}:
        return Hit(url, _NO_CREDIT)
    checksum = cells.get("sha256", "").lower().removeprefix("sha256:")
    if checksum and not _SHA256.fullmatch(checksum):
        raise PlacesbuildError(f"{path}, row {number}: the checksum {checksum[:70]!r} is not a SHA-256 in hexadecimal.")
    license, deed = cells.get("license", ""), cells.get("license_url", "")
    if _URL.match(license):
        deed = deed or license
    elif not license and family_of(deed):
        license = deed
    return Hit(url, fields.credit(cells.get("page"), cells.get("title"), cells.get("author"), license, deed), checksum)


def _rows(path: Path, category: str | None) -> Iterator[Listed]:
    with path.open("rb") as stream:
        if stream.read(4) == b"PAR1":
            return _parquet_rows(path)
    head = [line for _, line in islice(_data_lines(path), _SAMPLE_ROWS)]
    if head and re.match(r'\{\s*"|\[\s*([{"]|$)|\{$', head[0]):
        return _json_rows(path)
    return _table_rows(path, head, category)


def _data_lines(path: Path) -> Iterator[tuple[int, str]]:
    stripped = enumerate(map(str.strip, read_lines(path)), 1)
    return ((number, line) for number, line in stripped if line and not COMMENT.match(line))


def _parquet_rows(path: Path) -> Iterator[Listed]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            names = file.schema_arrow.names
            columns = {field: names[at] for field, at in _named_columns(path, tuple(names)).items()}
            batches = file.iter_batches(batch_size=8192, columns=list(columns.values()))
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
                yield number, {field: _cell(path, number, row[name]) for field, name in columns.items()}
    except (pyarrow.ArrowException, OSError) as error:
        raise PlacesbuildError(f"{path} is a damaged Parquet file: {fields.text(str(error)).rstrip('.')}.") from None


def _json_rows(path: Path) -> Iterator[Listed]:
    for position, (number, line) in enumerate(_data_lines(path)):
        try:
            row = json.loads(line.removesuffix(","))
        except (ValueError, RecursionError):
            row = None
        if not isinstance(row, dict):
            raise PlacesbuildError(f"{path}, line {number}, is not a JSON object; JSON Lines has one on each line.")
        values = list(row.values())
        columns = _columns(tuple(row)) if position else _named_columns(path, tuple(row))
        yield number, {field: _cell(path, number, values[at]) for field, at in columns.items()}


def _cell(path: Path, number: int, value: object) -> str:
    if isinstance(value, list | dict):
        raise PlacesbuildError(f"{path}, row {number}, has several values where one URL, category or credit belongs.")
    if isinstance(value, bytes):
        return value.hex() if len(value) == 32 and not value.isascii() else fields.text(value.decode(errors="replace"))
    if isinstance(value, float):  # A data frame turns whole numbers into these where a column has gaps.
        return "" if math.isnan(value) else fields.text(value).removesuffix(".0")
    return fields.text(value)


@lru_cache(maxsize=64)
def _columns(headings: tuple[str, ...]) -> dict[str, int]:
    return find_columns(headings, _HEADINGS)


def _named_columns(path: Path, headings: tuple[str, ...]) -> dict[str, int]:
    if "url" not in _columns(headings):
        raise PlacesbuildError(f"{path} has no column named url; it has {fields.text(', '.join(headings))[:200]}.")
    return _columns(headings)


def _table_rows(path: Path, lines: Sequence[str], category: str | None) -> Iterator[Listed]:
    above_urls = takewhile(lambda line: not _URL.search(line), lines)
    headings = (tuple(re.split(f"[{SEPARATORS}]", line)) for line in above_urls)
    has_columns = any(sum(map(bool, cells)) > 1 and "url" in _columns(cells) for cells in headings)
    is_csv = ".csv" in map(str.lower, path.suffixes)
    rows = read_rows(path, is_one_cell=lambda line: not has_columns and _is_one_url(line, is_csv))
    head = list(islice(rows, _SAMPLE_ROWS))
    if not head:
        return
    header, columns = _layout(path, head, category)
    width = len(header.cells) if header else len(next(filter(_has_url, head)).cells)
    has_commas = all("," in line for line in lines if _URL.search(line))
    for line, cells in chain(head, rows):
        if header and (line <= header.line or cells == header.cells):
            continue
        if any(cells[width:]):
            if not (has_commas and (rejoined := _rejoin(cells, columns["url"], width))):
                raise PlacesbuildError(
                    f"{path}, line {line}, has more cells than the others; quote text that holds the separator."
                )
            cells = rejoined
        yield line, {field: as_typed(cells[at]) for field, at in columns.items() if at < len(cells)}


def _is_one_url(line: str, is_csv: bool) -> bool:
    """In a list without a header, a comma is part of the URL unless a label follows it."""
    has_label = "\t" in line or _LABEL_AFTER_FILE.search(line) or (is_csv and _LABEL_AFTER_ANYTHING.search(line))
    return bool(_URL.match(line)) and not has_label


def _has_url(row: Row) -> bool:
    return any(map(_URL.match, row.cells))


def _layout(path: Path, head: Sequence[Row], category: str | None) -> tuple[Row | None, dict[str, int]]:
    """The header, if there is one, and the position of each field."""
    above = list(takewhile(lambda row: not _has_url(row), head))
    if header := next((row for row in reversed(above) if "url" in _columns(tuple(row.cells))), None):
        return header, _columns(tuple(header.cells))
    if len(above) == len(head):
        raise PlacesbuildError(f"{path} has no column named url, and its first rows hold no http or https address.")
    body = list(filter(_has_url, head))
    url, *other_urls = (at for at, cell in enumerate(body[0].cells) if _URL.match(cell))
    others = sorted({at for row in body for at, cell in enumerate(row.cells[: len(body[0].cells)]) if cell} - {url})
    if not others:
        return None, {"url": url}
    if above and "category" in (columns := _columns(tuple(above[-1].cells))) and not other_urls:
        return above[-1], columns | {"url": url}
    labels = [row.cells[others[0]] for row in body if others[0] < len(row.cells)]
    are_captions = len(labels) >= 20 and len(set(labels)) == len(labels)
    if len(others) == 1 and not other_urls and not are_captions:
        return None, {"url": url, "category": others[0]}
    if other_urls or not category:
        raise PlacesbuildError(f"It is unclear what the columns of {path} hold; add a header such as url,category.")
    log.warning("%s has no header, so only its URLs are read.", path)
    return None, {"url": url}


def _rejoin(cells: list[str], url: int, width: int) -> list[str] | None:
    """Surplus cells are the pieces of a URL whose commas were not quoted, unless its first piece is whole."""
    end = url + len(cells) - width + 1
    whole = ",".join(cells[url:end])
    if _FILE_END.search(cells[url]) or not (_FILE_END.search(whole.split("?")[0]) or _PARAMETERS.fullmatch(whole)):
        return None
    return [*cells[:url], whole, *cells[end:]]
