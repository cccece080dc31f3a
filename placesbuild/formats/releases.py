"""Our own releases, which read back with the true names of their categories and with their credits."""

import csv
import os
from collections.abc import Iterator
from pathlib import Path

from placesbuild.errors import PlacesbuildError
from placesbuild.files import as_typed
from placesbuild.formats import folders, hdf5, parquet, places_lists, webdataset
from placesbuild.formats.columns import provenance
from placesbuild.formats.dataset import SPLITS, Sample
from placesbuild.formats.layout import Samples
from placesbuild.formats.release_files import INDEX, Record, read_record

_SELF_DESCRIBING = {"parquet": parquet.read, "webdataset": webdataset.read, "hdf5": hdf5.read}


def read(path: Path) -> Samples | None:
    record = read_record(path)
    if not record:
        return None
    if record.format == "urls":
        raise PlacesbuildError(f"{path} lists URLs and holds no images; `crawl --urls {path}/urls.csv` fetches them.")
    if record.format in _SELF_DESCRIBING:
        return _SELF_DESCRIBING[record.format](path)
    listed = places_lists.read(path) if record.format == "places" else None

    def in_folders() -> Iterator[Sample]:
        for split in SPLITS:
            if (path / split).is_dir():
                yield from folders.class_folders(path / split, split)

    return lambda: _described(listed() if listed else in_folders(), record, path / INDEX)


def _described(samples: Iterator[Sample], record: Record, index: Path) -> Iterator[Sample]:
    """The files say what the release holds now, so edits count. The index, in the same order, adds the credits."""
    labels = {listed.tree_path[2:]: label for label, listed in enumerate(record.classes)}
    labels |= {listed.folder: label for label, listed in enumerate(record.classes)}
    rows = _index_rows(index)
    row = next(rows, None)
    for sample in samples:
        label = labels.get(sample.category)
        if label is None or sample.split is None:
            yield sample
            continue
        place = (SPLITS.index(sample.split), label, os.path.basename(sample.origin))
        while row and row[0] < place:
            row = next(rows, None)
        known = provenance(row[1]) if row and row[0] == place else {}
        yield sample._replace(category=record.classes[label].name, **known)


def _index_rows(index: Path) -> Iterator[tuple[tuple[int, int, str], dict[str, str]]]:
    if not index.is_file():
        return
    with index.open(encoding="utf-8-sig", newline="") as stream:
        try:
            for row in csv.DictReader(stream, restval=""):
                place = (SPLITS.index(row["split"]), int(row["label"]), row["file"].rpartition("/")[2])
                yield place, {key: as_typed(cell) for key, cell in row.items()}
        except (ValueError, KeyError, AttributeError, csv.Error):
            raise PlacesbuildError(
                f"{index} has been altered; restore it, or delete it to do without credits."
            ) from None
