"""Finding the image that a table's cell names."""

import unicodedata
from pathlib import Path

from placesbuild.formats.layout import IMAGE_SUFFIXES, may_be_image, scan, split_mentioned


class FileFinder:
    """A dataset's images, by the ways in which tables name them: path, file name or stem, in any case."""

    def __init__(self, root: Path) -> None:
        self.root = f"{root}/"
        self._by_stem: dict[str, tuple[str, ...]] = {}
        waiting = [""]
        for folder in waiting:
            below, files = scan(self.root + folder)
            waiting += (f"{folder}{name}/" for name in below)
            for name in filter(may_be_image, files):
                key = _stem_key(name)
                self._by_stem[key] = (*self._by_stem.get(key, ()), folder + name)

    def matches(self, cell: str, hints: tuple[str, ...] = ()) -> list[str]:
        """The files that a cell may mean. Where several do, the folders named in `hints` decide."""
        name = _composed(cell).replace("\\", "/").removeprefix(self.root).removeprefix("./")
        found = list(self._by_stem.get(_stem_key(name.rpartition("/")[2]), ()))
        if "/" in name:
            tail = "/" + _stem(name).casefold()
            found = [file for file in found if f"/{_stem(_composed(file))}".casefold().endswith(tail)]
        if len(found) > 1:
            found = [file for file in found if f"/{file}".endswith(f"/{name}")] or found
            found = [file for file in found if f"/{_stem(file)}".endswith(f"/{name}")] or found
            found = [file for file in found if "/" in name and name in (file, _stem(file))] or found
            for hint in hints:
                found = [file for file in found if hint in _folders_and_splits(file)] or found
        return found


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(IMAGE_SUFFIXES) else name


def _stem_key(name: str) -> str:
    """Spreadsheets turn `007` into `7`."""
    stem = _stem(_composed(name)).casefold()
    return stem.lstrip("0") or "0" if stem.isdecimal() else stem


def _folders_and_splits(file: str) -> set[str | None]:
    parts = file.split("/")[:-1]
    return {*parts, *map(split_mentioned, parts)}
