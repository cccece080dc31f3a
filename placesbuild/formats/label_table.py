"""A table of file names and labels, beside the images."""

from collections.abc import Callable, Iterator
from pathlib import Path

from placesbuild.formats.dataset import Sample
from placesbuild.imaging.refs import FileRef
from placesbuild.tables import read_rows


def read(path: Path) -> Callable[[], Iterator[Sample]] | None:
    table = path / "labels.csv"

    def samples() -> Iterator[Sample]:
        files = {file.stem: str(file) for file in (path / "images").iterdir()}
        for _, (stem, label) in read_rows(table):
            yield Sample(FileRef(files[stem]), files[stem], label)

    return samples if table.is_file() else None
