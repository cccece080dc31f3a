"""Files of categories or adjectives: plain lists, tables, and the forms in which Places, SUN and ImageNet publish."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from placesbuild.errors import PlacesbuildError
from placesbuild.tables import Row, column_key, find_columns, read_rows

_HEADINGS = {
    "name": (
        *("category", "categories", "categoryname", "classname", "class", "classes", "name", "names"),
        *("label", "labels", "scene", "adjective", "adjectives", "word"),
    ),
    "phrase": ("phrase", "searchphrase", "query", "search", "searchterm"),
    "definition": ("definition", "description"),
    "indoor": ("indoor",),
}
_INDOOR = {
    **dict.fromkeys(("yes", "y", "true", "1", "indoor"), True),
    **dict.fromkeys(("no", "n", "false", "0", "outdoor"), False),
    "": None,
}
_TITLE_ROWS = 10  # at most, above a header
_SYNSET = re.compile(r"(n\d{8})\b\s*(.*)")
_PLACES_NAME = re.compile(r"/[a-z]/|([a-z])/\1")
_NUMBER_AFTER = re.compile(r"(?P<name>.*\S)\s+(?P<number>\d{1,9})")
_NUMBER_BEFORE = re.compile(r"(?P<number>\d{1,9})[.):]?\s+(?P<name>.+)")
_NOT_A_NAME = re.compile(r"\.(jpe?g|png)( \d+)?$|^https?://|^[\[{]$|^\[\s*[\"']|^\{\s*\"", re.IGNORECASE)


class Entry(NamedTuple):
    name: str
    phrase: str = ""
    definition: str = ""
    indoor: bool | None = None


def read_entries(path: Path) -> list[Entry]:
    rows = list(read_rows(path, is_one_cell=lambda line: bool(_SYNSET.match(line))))
    entries = _under_header(path, rows)
    if entries is None:
        entries = [Entry(name) for name in _without_numbering(_names(path, rows))]
    if not entries:
        raise PlacesbuildError(f"{path} lists no names.")
    if stray := next((entry.name for entry in entries if _NOT_A_NAME.search(entry.name)), None):
        raise PlacesbuildError(f"{path} should list one name on each line, but has {stray[:60]!r}.")
    return _name_synsets([entry._replace(name=_tidy(entry.name)) for entry in entries])


def _under_header(path: Path, rows: Sequence[Row]) -> list[Entry] | None:
    """None if there is no header. In a plain list only the first line can be one: `scene` is a word too."""
    for position, header in enumerate(rows[:_TITLE_ROWS]):
        columns = find_columns(header.cells, _HEADINGS)
        is_wide = sum(map(bool, header.cells)) > 1
        if "name" in columns and (is_wide or position == 0) and not any(map(str.isdecimal, header.cells)):
            body = (row for row in rows[position + 1 :] if row.cells != header.cells)
            return [_entry(path, row, columns, len(header.cells)) for row in body]
    return None


def _entry(path: Path, row: Row, columns: dict[str, int], width: int) -> Entry:
    if any(row.cells[width:]):
        raise PlacesbuildError(f"{path}, line {row.line}, has more cells than the header; quote text with commas.")
    cells = {field: " ".join(row.cells[at].split()) if at < len(row.cells) else "" for field, at in columns.items()}
    if not cells["name"]:
        raise PlacesbuildError(f"{path}, line {row.line}, has no name.")
    indoor = cells.get("indoor", "")
    if column_key(indoor) not in _INDOOR:
        raise PlacesbuildError(f"{path}, line {row.line}: indoor must be yes, no or empty, not '{indoor}'.")
    return Entry(cells["name"], cells.get("phrase", ""), cells.get("definition", ""), _INDOOR[column_key(indoor)])


def _names(path: Path, rows: Sequence[Row]) -> list[str]:
    """One row is a list; several rows have one name each, beside any numbers."""
    if len(rows) == 1:
        cells = list(filter(None, rows[0].cells))
        return [cell for cell in cells if not cell.isdecimal()] or cells
    names = []
    for row in rows:
        cells = list(filter(None, row.cells))
        words = [cell for cell in cells if not cell.isdecimal()] or cells
        if len(words) > 1:
            raise PlacesbuildError(
                f"{path}, line {row.line}, has several cells; put one name on each line, "
                "or add a header such as name,phrase,definition."
            )
        names.append(words[0])
    return names


def _without_numbering(names: list[str]) -> list[str]:
    """Drop bullets and class numbers, but not the number of `route 66`, nor those of `gate 1` and `gate 2`."""
    if all(re.match(r"[-*•] ", name) for name in names):
        return [name[2:].strip() for name in names]
    for pattern in (_NUMBER_AFTER, _NUMBER_BEFORE):
        matches = [match for name in names if (match := pattern.fullmatch(name))]
        if not names or len(matches) < len(names):
            continue
        bare, numbers = [match["name"] for match in matches], sorted({int(match["number"]) for match in matches})
        counts_up = len(numbers) > 1 and numbers[0] <= 1 and numbers[-1] - numbers[0] + 1 == len(numbers)
        if all(_PLACES_NAME.match(name) or _SYNSET.match(name) for name in bare):
            return bare
        if counts_up and len(set(bare)) == len(numbers):
            return bare
    return names


def _tidy(name: str) -> str:
    """One published list leaves a quotation mark after each name, and another drops the first slash."""
    name = " ".join(name.split())
    return f"/{name.removeprefix('/').removesuffix(chr(39))}" if _PLACES_NAME.match(name) else name


def _name_synsets(entries: list[Entry]) -> list[Entry]:
    """A WordNet class takes its first word, and its number too if another has that word: `crane` is two classes."""
    owners: dict[str, str] = {}
    named = []
    for entry in entries:
        if match := _SYNSET.fullmatch(entry.name):
            synset, word = match[1], (match[2] or entry.phrase or _imagenet_words(match[1])).split(",")[0].strip()
            if owners.setdefault(word.casefold(), synset) == synset:
                entry = entry._replace(name=word)
            else:
                entry = entry._replace(name=f"{word} {synset}", phrase=entry.phrase or word)
        named.append(entry)
    return named


def _imagenet_words(synset: str) -> str:
    try:
        return str(_imagenet().label_name_to_description(synset))
    except KeyError:
        raise PlacesbuildError(f"{synset} is not an ImageNet class; write its name after it.") from None


@cache
def _imagenet() -> Any:
    from timm.data import ImageNetInfo

    return ImageNetInfo()
