"""Categories, and the rules by which their names match and become folders."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cache

from placesbuild import manifests
from placesbuild.tables import read_rows

_LETTER_PREFIX = re.compile(r"^/[a-z]/(?=.)")
# A sign or a mark between digits is part of a number: -1 is not 1, nor 1.5 15.
_NUMBER_MARK = re.compile(r"(^-(?=\d)|(?<=\d)[\W_](?=\d))")
_UNSAFE_IN_FOLDER = re.compile(r'[\x00-\x1f<>:"|?*\\\x7f]')
_RESERVED_ON_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_MAX_FOLDER_BYTES = 120


@dataclass(frozen=True, slots=True)
class Category:
    name: str
    phrase: str = ""
    """What is searched for."""
    definition: str = ""
    indoor: bool | None = None


def plain_name(name: str) -> str:
    """`/c/church/indoor` is `church/indoor`."""
    return _LETTER_PREFIX.sub("", unicodedata.normalize("NFC", name.strip()))


@cache
def category_key(name: str) -> str:
    """Equal for names of one category: `Living Room`, `living_room` and `LivingRoom`."""
    text = unicodedata.normalize("NFKC", plain_name(name)).casefold()
    parts = _NUMBER_MARK.split(text)
    parts[1::2] = ["-"] * (len(parts) // 2)
    parts[::2] = [
        "".join(letter for letter in part if letter == "#" or unicodedata.category(letter)[0] not in "PZC")
        for part in parts[::2]
    ]
    return "".join(parts) or text


def folder_name(name: str) -> str:
    """A name that is one folder on every system. Joining with `-` keeps Places' official class order."""
    safe = _UNSAFE_IN_FOLDER.sub("_", plain_name(name).replace("/", "-")).strip(" .")
    if not safe or _RESERVED_ON_WINDOWS.match(safe):
        safe = f"_{safe}"
    if len(safe.encode()) > _MAX_FOLDER_BYTES or not category_key(safe).strip("_-"):
        start = safe.encode()[: _MAX_FOLDER_BYTES - 9].decode(errors="ignore")
        return f"{start}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return safe


@cache
def _glossary() -> dict[str, Category]:
    _header, *rows = (row.cells for row in read_rows(manifests.ROOT / "categories" / "glossary.csv"))
    return {
        category_key(name): Category(name, phrase, definition, indoor == "yes")
        for name, phrase, indoor, definition in rows
    }


def describe(name: str) -> Category:
    """The category with its phrase and definition from the glossary, or else searched as typed."""
    name = plain_name(name)
    known = _glossary().get(category_key(name))
    return replace(known, name=name) if known else Category(name, name.replace("_", " "))
