"""Class folders, flat or nested, with or without split folders above them."""

import logging
from collections.abc import Iterator
from pathlib import Path

from placesbuild.categories import describe
from placesbuild.formats.dataset import SPLITS, Sample
from placesbuild.formats.layout import Samples, may_be_image, scan, split_called, split_mentioned
from placesbuild.imaging.refs import FileRef

# A folder with one of these names holds images without saying what they show.
_CONTAINERS = ("images", "imgs", "img", "jpegimages", "data")

log = logging.getLogger(__name__)


def read(path: Path) -> Samples | None:
    if not path.is_dir():
        return None
    top = _unwrapped(path)
    roots = _split_folders(top)
    if not roots and all(_says_nothing(name) and not scan(top / name)[0] for name in scan(top)[0]):
        return None

    def samples() -> Iterator[Sample]:
        for split, root in roots or [(None, top)]:
            yield from class_folders(root, split)

    return samples


def class_folders(root: Path, split: str | None) -> Iterator[Sample]:
    folders = scan(root)[0]
    lettered = all(_is_initial(root / name) for name in folders)
    for name in folders:
        yield from _walk(f"{root}/{name}", "" if lettered else name, split, settled=False, lettered=lettered)


def _walk(folder: str, category: str, split: str | None, *, settled: bool, lettered: bool) -> Iterator[Sample]:
    """A category is the path down to the first folder with images; Places and SUN trees go on below that."""
    folders, files = scan(folder)
    files = list(filter(may_be_image, files)) if category else []
    for name in files:
        file = f"{folder}/{name}"
        yield Sample(FileRef(file), file, category, split)
    settled = settled or (bool(files) and not lettered)
    by_split = bool(category) and not split and all(map(split_called, folders))
    for name in folders:
        same = settled or by_split or name.lower() in _CONTAINERS
        below = category if same else f"{category}/{name}".lstrip("/")
        within = split_called(name) if by_split else split
        yield from _walk(f"{folder}/{name}", below, within, settled=settled, lettered=lettered)


def _is_initial(folder: Path) -> bool:
    """Whether this is the `a` of `a/abbey`."""
    names = scan(folder)[0] if len(folder.name) == 1 else []
    return bool(names) and all(name.lower().startswith(folder.name.lower()) for name in names)


def _says_nothing(name: str) -> bool:
    return name.lower() in _CONTAINERS or bool(split_called(name))


def _only_folders(folder: Path) -> list[str]:
    """The folders in one that holds no image itself."""
    folders, files = scan(folder)
    return [] if any(map(may_be_image, files)) else folders


def _unwrapped(folder: Path) -> Path:
    """Step through the lone folders that an archive leaves around its contents."""
    while len(folders := scan(folder)[0]) == 1:
        (name,) = folders
        below = _only_folders(folder / name)
        is_class = all(map(split_called, below)) and describe(name).definition
        if not below or split_called(name) or is_class or describe(f"{name}/{below[0]}").definition:
            break
        folder /= name
    return folder


def _split_folders(top: Path) -> list[tuple[str | None, Path]]:
    """The folders that are splits. A folder of pictures of trains is not one: a split holds class folders."""
    names = scan(top)[0]
    named = {name: split for name in names if (split := split_called(name))}
    mentioned = {name: split for name in names if (split := split_mentioned(name))}
    if len(set(mentioned.values())) == len(mentioned) > 1:
        named = mentioned
    roots = {name: split for name, split in named.items() if scan(top / name)[0]}
    others = [name for name in names if name not in roots]
    if not roots or (len(roots) == 1 and sum(not _says_nothing(name) for name in others) > 1):
        return []
    if len(roots) == 1 and not _only_folders(top / next(iter(roots))):
        return []
    if others:
        log.warning("Left out of %s, which has split folders: %s.", top, ", ".join(others))
    ordered = sorted(roots, key=lambda name: SPLITS.index(roots[name]))
    return [(roots[name], _undoubled(top / name)) for name in ordered]


def _undoubled(folder: Path) -> Path:
    """Unpacking `train.zip` often gives `train/train/`."""
    inner = folder / folder.name
    return inner if scan(folder)[0] == [folder.name] and _only_folders(inner) else folder
