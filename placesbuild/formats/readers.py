"""Opening a DATASET argument."""

from pathlib import Path

from placesbuild.errors import PlacesbuildError
from placesbuild.formats import folders, label_table, pool
from placesbuild.formats.dataset import Dataset, Reader

READERS: dict[str, Reader] = {"workspace": pool.read, "table": label_table.read, "imagefolder": folders.read}
"""Tried in this order."""


def open_dataset(path: Path | str) -> Dataset:
    """Recognise a dataset's format. One that is missing or holds no labelled image is an error."""
    path = Path(path).resolve()
    if not path.exists():
        raise PlacesbuildError(f"{path} does not exist.")
    for format, reader in READERS.items():
        if (samples := reader(path)) and next(samples(), None):
            return Dataset(path.name, path, format, samples)
    raise PlacesbuildError(f"{path} holds no labelled images.")
