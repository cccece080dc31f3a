"""Opening a DATASET argument."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from placesbuild.categories import category_key
from placesbuild.errors import PlacesbuildError
from placesbuild.formats import (
    folders,
    hdf5,
    idx,
    img2dataset,
    label_table,
    parquet,
    places_lists,
    pool,
    releases,
    webdataset,
)
from placesbuild.formats.dataset import Dataset, Reader, Sample
from placesbuild.formats.layout import Samples, Unusable, split_mentioned

READERS: dict[str, Reader] = {
    "workspace": pool.read,
    "release": releases.read,
    "webdataset": webdataset.read,
    "img2dataset": img2dataset.read,
    "parquet": parquet.read,
    "places": places_lists.read,
    "table": label_table.read,
    "hdf5": hdf5.read,
    "idx": idx.read,
    "imagefolder": folders.read,
}
"""Tried in this order."""

log = logging.getLogger(__name__)


def open_dataset(path: Path | str) -> Dataset:
    """Recognise a dataset's format. One that is missing or holds no labelled image is an error."""
    name, path = _name(Path(os.path.abspath(path))), Path(path).resolve()
    if not path.exists():
        raise PlacesbuildError(f"{path} does not exist.")
    faults: list[Unusable] = []
    for format, reader in READERS.items():
        try:
            samples = reader(path)
            if samples and next(samples(), None):
                for fault in faults:
                    log.warning("Reading %s in the %s format: %s", path, format, fault)
                return Dataset(name, path, format, partial(_one_spelling, samples))
        except Unusable as fault:
            faults.append(fault)
            continue
        if samples and format == "workspace":
            raise PlacesbuildError(f"{path} is a workspace with no kept images.")
    raise (
        faults[0]
        if faults
        else PlacesbuildError(
            f"{path} holds no labelled images: expected class folders, Places lists, a label table, Parquet, "
            "WebDataset, HDF5, IDX or a workspace."
        )
    )


def open_datasets(paths: Iterable[Path | str] | Path | str) -> list[Dataset]:
    """Open several. Equal names take their parent folder's name in front and, if that is not enough, a number."""
    datasets = [open_dataset(path) for path in ([paths] if isinstance(paths, Path | str) else paths)]
    places = Counter(name for name, _ in {(dataset.name, dataset.path) for dataset in datasets})
    names: list[str] = []
    for dataset in datasets:
        name = stem = f"{dataset.path.parent.name}-{dataset.name}" if places[dataset.name] > 1 else dataset.name
        number = 1
        while name in names or (name != dataset.name and name in places):
            name = f"{stem}-{(number := number + 1)}"
        names.append(name)
    return [replace(dataset, name=name) for dataset, name in zip(datasets, names, strict=True)]


def _name(path: Path) -> str:
    """A folder's name. A file goes by its own stem, unless that is one like `labels` or `train`."""
    if path.is_dir():
        return path.name
    stem = path.name.partition(".")[0]
    generic = stem.lower() in ("labels", "metadata", "data", "dataset") or split_mentioned(stem)
    return path.parent.name if generic else stem


def _one_spelling(samples: Samples) -> Iterator[Sample]:
    """`train/Bedroom` and `test/bedroom` are one category, spelled as it first comes."""
    first: dict[str, str] = {}
    spelling = cache(lambda name: first.setdefault(category_key(name), name))
    for sample in samples():
        name = spelling(sample.category)
        yield sample if name == sample.category else sample._replace(category=name)
