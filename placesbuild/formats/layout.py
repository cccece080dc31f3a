"""What the readers share: which files count, which names mean a split, and what stays inside a dataset."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.dataset import SPLITS, Sample

Samples = Callable[[], Iterator[Sample]]

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".avif", ".tif", ".tiff", ".ppm", ".pgm")
# Images are read by content and downloads have any suffix or none, so this lists what is surely something else.
_OTHER_SUFFIXES = frozenset(
    "txt md rst csv tsv json jsonl xml yaml yml toml ini cfg db sqlite log html htm pdf doc docx "  # noqa: SIM905
    "ipynb sh m mat npy npz pkl pt pth h5 hdf5 parquet arrow tar tgz gz zip 7z rar cls cache lock part tmp bak "
    "xls xlsx ods py crdownload identifier lnk url xmp aae svg mp4 mov avi mkv".split()
)
_NOTES = frozenset(("readme", "license", "licence", "copying", "notice", "makefile", "icon\r"))
_LITTER = frozenset(("__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "lost+found"))
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SYNSET = re.compile(r"n\d{8}(?!\w)")
_DRIVE = re.compile(r"[A-Za-z]:/")


class Unusable(PlacesbuildError):
    """Files look like one format but cannot be read as it. The folder may still be in another."""


def is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _LITTER


def may_be_image(name: str) -> bool:
    _, dot, suffix = name.lower().rpartition(".")
    return suffix not in (_OTHER_SUFFIXES if dot else _NOTES)


def scan(folder: str | Path) -> tuple[list[str], list[str]]:
    """The sorted names of the visible folders and files in a folder. Only links cost a system call each."""
    folders: list[str] = []
    files: list[str] = []
    with os.scandir(folder) as entries:
        for entry in entries:
            if not is_hidden(entry.name) and not (entry.is_symlink() and _leads_back(entry)):
                (folders if entry.is_dir() else files).append(entry.name)
    return sorted(folders), sorted(files)


def _leads_back(link: os.DirEntry[str]) -> bool:
    return link.is_dir() and any(os.path.samefile(link, above) for above in Path(link.path).parents)


def find_files(path: Path, wanted: Callable[[str], object], depth: int) -> list[Path]:
    """The wanted files in a folder, or else in the folders below it, or `path` itself if it is such a file.

    A folder of photographs is left at the first one, so that looking for another format costs little.
    """
    if not path.is_dir():
        return [path] if wanted(path.name.lower()) else []
    folders, files = scan(path)
    if found := [path / name for name in files if wanted(name.lower())]:
        return found
    below = (path / name for name in folders) if depth else ()
    return [file for folder in below if not _has_photograph(folder) for file in find_files(folder, wanted, depth - 1)]


def _has_photograph(folder: Path) -> bool:
    with os.scandir(folder) as entries:
        return any(entry.name.lower().endswith(IMAGE_SUFFIXES) for entry in entries)


def split_called(name: str) -> str | None:
    """The split that this is a name for: `Validation`, but not `train_interior`."""
    return _SPLIT_WORDS.get(name.strip().lower())


def split_mentioned(name: str) -> str | None:
    """The split in a file's name: `TrainImages.txt`, `places365_val.txt`."""
    splits = {split_called(word) for word in _WORD.findall(name)} - {None}
    return splits.pop() if len(splits) == 1 else None


def split_of_file(file: Path, dataset: Path) -> str | None:
    """The split that a file's name mentions, or else the name of a folder between it and the dataset."""
    return next(filter(None, map(split_mentioned, (file.name, *file.relative_to(dataset).parts[-2::-1]))), None)


def in_split_order(files: list[Path], dataset: Path) -> list[tuple[Path, str | None]]:
    named = [(file, split_of_file(file, dataset)) for file in files]
    return sorted(named, key=lambda pair: (*SPLITS, None).index(pair[1]))


def synset(text: str) -> str | None:
    """The WordNet id that a name begins with. ImageNet's words are not unique: it has two cranes."""
    found = _SYNSET.match(text)
    return found and found[0]


def inside(name: str, where: str) -> str:
    """A relative path with forward slashes. One that leaves its dataset is refused."""
    name = name.replace("\\", "/")
    if name.startswith("/") or _DRIVE.match(name) or (".." in name and ".." in name.split("/")):
        raise PlacesbuildError(f"{where}: '{name}' points outside the dataset.")
    return name.removeprefix("./")
