"""Lists of paths, with or without class numbers: Places205, Places365, SUN397, MIT67 and Caffe's."""

import logging
import os
import re
from collections import deque
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from placesbuild.categories import plain_name
from placesbuild.errors import PlacesbuildError
from placesbuild.formats.class_names import find_class_names, is_class_file, name_of
from placesbuild.formats.dataset import Sample
from placesbuild.formats.layout import (
    IMAGE_SUFFIXES,
    Samples,
    Unusable,
    find_files,
    in_split_order,
    inside,
    scan,
    split_called,
    split_mentioned,
    split_of_file,
)
from placesbuild.imaging.refs import FileRef
from placesbuild.tables import read_lines

_ENTRY = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))}))(?:\s+(\d+))?", re.IGNORECASE)
_PARTITION = re.compile(r"(?:Training|Testing)_(\d\d)")
_PROBES = 50
# Places205 unpacks to data/vision/torralba/deeplearning/images256.
_ROOT_DEPTH = 6
_ROOTS_TRIED = 200

log = logging.getLogger(__name__)


class _List(NamedTuple):
    file: Path
    split: str | None
    root: Path


def read(path: Path) -> Samples | None:
    files = _list_files(path)
    if not files:
        return None
    folder = path if path.is_dir() else path.parent
    # SUN397's lists unpack into a folder of their own, beside that of the images.
    return read_lists(files, folder.parent if folder.name.lower() == "partitions" else folder)


def read_lists(files: list[Path], folder: Path) -> Samples:
    """Each list's name says its split. The lists and the images are somewhere under `folder`."""
    class_names = cache(lambda: find_class_names((files[0].parent, folder)))
    found = [(file, split, _find_root(file, split, folder)) for file, split in in_split_order(files, folder)]
    lists = [_List(file, split, root) for file, split, root in found if root]
    absent = [file for file, _, root in found if not root]
    if not lists:
        example = next(_entries(absent[0]))[1]
        raise Unusable(f"The images that {absent[0]} lists, such as {example}, are not under {folder}.")
    for file in absent:
        log.warning("Left out %s: its images are not under %s.", file.name, folder)
    splits = [listed.split for listed in lists]
    if len(set(splits)) < len(splits):
        rivals = ", ".join(listed.file.name for listed in lists if splits.count(listed.split) > 1)
        raise PlacesbuildError(f"{folder} has several lists for one split ({rivals}); name one, or move the others.")

    @cache
    def names() -> dict[int, str]:
        return class_names() or _names_from_folders(lists)

    def samples() -> Iterator[Sample]:
        for file, split, root in lists:
            prefix = f"{root}/"
            for where, name, number in _entries(file):
                category = folder_category(name) if number is None else name_of(number, names(), where)
                if not category:
                    raise PlacesbuildError(f"{where}: '{name}' has neither a class number nor a class folder.")
                yield Sample(FileRef(prefix + name), prefix + name, category, split)

    return samples


def _list_files(path: Path) -> list[Path]:
    """The labelled lists. Of SUN397's ten partitions, the first, or the one whose file is named."""
    named = _PARTITION.search(path.name) if path.is_file() else None
    if path.is_file() and not named:
        return [path] if path.suffix.lower() in (".txt", ".csv") and _is_labelled_list(path) else []
    files = find_files(path.parent if named else path, _may_be_list, depth=1)
    partitions = {file: found[1] for file in files if (found := _PARTITION.search(file.name))}
    if partitions:
        chosen = named[1] if named else min(partitions.values())
        files = [file for file, number in partitions.items() if number == chosen]
    return list(filter(_is_labelled_list, files))


def _may_be_list(name: str) -> bool:
    return name.endswith((".txt", ".csv")) and not is_class_file(name) and bool(re.search("train|val|test", name))


def _lines(file: Path) -> Iterator[tuple[int, str]]:
    stripped = enumerate(map(str.strip, read_lines(file)), 1)
    return ((number, line) for number, line in stripped if line and not line.startswith("#"))


def _is_labelled_list(file: Path) -> bool:
    """Places365's test list, which has names alone, is not; nor is a table with the file in its last column."""
    head = [_ENTRY.fullmatch(line) for _, line in islice(_lines(file), _PROBES)]
    entries = [found for found in head if found and (found[2] or folder_category(found[1].replace("\\", "/")))]
    return 2 * sum(not re.search("[,;\t]", found[1]) for found in entries) > len(head)


def _entries(file: Path) -> Iterator[tuple[str, str, int | None]]:
    """Where each entry is, its path and its class number. A leading slash stands for the image folder."""
    label = f"{file}, line "
    for number, line in _lines(file):
        where, found = f"{label}{number}", _ENTRY.fullmatch(line)
        if not found:
            raise PlacesbuildError(f"{where}: expected an image's path and perhaps a class number, not '{line[:80]}'.")
        yield where, inside(found[1].lstrip("/\\"), where), int(found[2]) if found[2] else None


def folder_category(name: str) -> str:
    parts = name.strip("/").split("/")[:-1]
    if len(parts) > 1 and (split_called(parts[0]) or parts[0].lower() == "images"):
        del parts[0]
    return plain_name("/" + "/".join(parts)).lstrip("/")


def _names_from_folders(lists: list[_List]) -> dict[int, str]:
    """Without a class file, the first list's folders name the numbers, if each number has its own folder."""
    pairs = {(number, folder_category(name)) for _, name, number in _entries(lists[0].file) if number is not None}
    names = dict(pairs)
    return names if len(pairs) == len(names) == len(set(names.values()) - {""}) > 1 else {}


def _find_root(file: Path, split: str | None, folder: Path) -> Path | None:
    """The nearest folder from which the list's paths lead to images, passing over those of other splits."""
    probes = [name for _, name, _ in islice(_entries(file), _PROBES)]
    waiting = deque([folder])
    for _ in range(_ROOTS_TRIED):
        if not waiting:
            break
        root = waiting.popleft()
        if any(os.path.isfile(f"{root}/{name}") for name in probes):
            return root
        if len(root.relative_to(folder).parts) < _ROOT_DEPTH:
            names = [name for name in scan(root)[0] if len(name) > 1]
            if split:
                names = [name for name in names if split_of_file(root / name, folder) in (split, None)]
            waiting += (root / name for name in sorted(names, key=lambda name: split_mentioned(name) != split))
    # Validation lists are often drawn from the training folder.
    return _find_root(file, None, folder) if split and "/" in probes[0] else None
