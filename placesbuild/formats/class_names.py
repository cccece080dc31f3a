"""Files that give class numbers their names."""

import re
from collections.abc import Iterable
from pathlib import Path

from placesbuild.categories import plain_name
from placesbuild.errors import PlacesbuildError
from placesbuild.formats.layout import find_files, synset
from placesbuild.tables import read_lines

_FILE_NAME = re.compile(r"(^|_)(categor(y|ies)|class(es|_?names?)|synset(s|_words))[^.]*\.(txt|csv)$")
_NUMBER_LAST = re.compile(r"(?P<name>.+?)[\s,;]+(?P<number>\d+)")
_NUMBER_FIRST = re.compile(r"(?P<number>\d+)[\s,;:]+(?P<name>.+)")


def is_class_file(name: str) -> bool:
    return bool(_FILE_NAME.search(name.lower()))


def find_class_names(folders: Iterable[Path]) -> dict[int, str]:
    """From the first of these folders that has a class file; empty if none has."""
    for folder in folders:
        if files := find_files(folder, is_class_file, depth=0):
            first, *others = map(_read, files)
            if any(other != first for other in others):
                names = ", ".join(file.name for file in files)
                raise PlacesbuildError(f"{folder} has class lists that differ ({names}); leave only the right one.")
            return first
    return {}


def _read(file: Path) -> dict[int, str]:
    """Lines are `name number`, `number name`, or names alone, numbered from 0."""
    lines = [text for line in read_lines(file) if (text := line.strip()) and not text.startswith("# ")]
    numbered = dict(enumerate(lines))
    for pattern in (_NUMBER_LAST, _NUMBER_FIRST):
        matches = [found for found in map(pattern.fullmatch, lines) if found]
        has_header = len(matches) == len(lines) - 1 > 1 and not pattern.fullmatch(lines[0])
        if len({found["number"] for found in matches}) == len(lines) - has_header:
            numbered = {int(found["number"]): found["name"] for found in matches}
            break
    return {number: synset(name) or plain_name(name.strip('"')) for number, name in numbered.items()}


def name_of(number: int, names: dict[int, str], where: str) -> str:
    """Without a class list, the number is the name."""
    if names and number not in names:
        raise PlacesbuildError(f"{where}: class {number} is not in the class list.")
    return names.get(number, str(number))
