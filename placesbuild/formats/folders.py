"""Class folders, with or without split folders above them."""

from collections.abc import Callable, Iterator
from pathlib import Path

from placesbuild.formats.dataset import SPLITS, Sample
from placesbuild.imaging.refs import FileRef


def _visible(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def read(path: Path) -> Callable[[], Iterator[Sample]] | None:
    roots = {split: path / split for split in SPLITS if (path / split).is_dir()}

    def samples() -> Iterator[Sample]:
        for split, root in roots.items() or [(None, path)]:
            for folder in filter(Path.is_dir, _visible(root)):
                for file in filter(Path.is_file, _visible(folder)):
                    yield Sample(FileRef(str(file)), str(file), folder.name, split)

    return samples if path.is_dir() else None
