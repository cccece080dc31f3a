"""From datasets to what is compared: the distinct, readable photographs of the categories that all share."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from placesbuild.curate.grouping import group_copies
from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.formats.dataset import NO_SPLIT, TEST, VAL
from placesbuild.formats.matching import load_map, match_categories, some_of
from placesbuild.formats.photos import Photos, list_photos
from placesbuild.formats.readers import open_datasets
from placesbuild.formats.survey import survey
from placesbuild.strata import Rows, first_of_each, random_places, rows_by_key

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """What was measured of one dataset."""

    path: Path
    digest: str
    """Of the images used, with their categories and splits."""
    images: int
    unreadable: int = 0
    blank: int = 0
    copies: int = 0
    """Left out as copies of another image in the same category of this dataset."""


@dataclass(frozen=True)
class Gathered:
    datasets: list[str]
    categories: list[str]
    photos: Photos
    rows: dict[tuple[str, str], Rows]
    """Positions in `photos`, by dataset and category, in the order of the digests."""
    groups: Rows
    """For each photo, a number that only its copies share."""
    overlap: Rows
    """The groups found in more than one dataset. Empty unless gathered `across` datasets."""
    split_overlap: dict[str, int]
    """For each dataset, how many groups are in more than one of its own splits."""
    inputs: dict[str, Input]
    notes: list[str]
    """Sentences on the categories that were left out."""

    def of(self, dataset: str, category: str) -> Photos:
        return self.photos[self.rows[dataset, category]]


def gather(
    datasets: Sequence[Path | str],
    *,
    least: int = 2,
    category_map: Path | str | None = None,
    per_category: int | None = None,
    hash_only: bool = False,
    across: bool = False,
    seed: int = 0,
) -> Gathered:
    """Keep the shared categories that have `least` distinct photographs in every dataset.

    Unreadable and blank images are left out, and one of each group of copies stays in each category of each
    dataset. `per_category` samples before anything is read. `across` also finds copies between datasets.
    """
    if isinstance(datasets, str | Path) or len(datasets) < 2:
        raise UsageError("Name two or more datasets to compare.")
    if per_category is not None and per_category < least:
        raise UsageError(f"--per-category must be at least {least}.")
    opened = open_datasets(datasets)
    names = [dataset.name for dataset in opened]
    photos = list_photos(*(dataset.samples() for dataset in opened))
    shared, numbers, notes = _shared_categories(photos, names, category_map)

    def cells(some: Photos) -> Rows:
        return some.datasets.astype(np.int64) * len(shared) + some.labels(numbers)

    def by_dataset(some: Photos) -> list[int]:
        return list(map(int, np.bincount(some.datasets, minlength=len(names))))

    photos = photos[photos.labels(numbers) >= 0]
    photos, unreadable, _ = survey(draw(photos, cells(photos), per_category, seed))
    blank, photos = photos[photos.blank], photos[~photos.blank]
    groups = np.arange(len(photos))
    for rows in [groups.copy()] if across else rows_by_key(photos.datasets, len(names)):
        groups[rows] = rows[group_copies(photos[rows], hash_only=hash_only)]

    distinct = _distinct(photos, cells(photos), groups)
    sizes = np.bincount(cells(photos[distinct]), minlength=len(names) * len(shared)).reshape(len(names), -1)
    large = _large_enough(sizes, names, shared, least, notes)
    categories = [category for category, enough in zip(shared, large, strict=True) if enough]
    usable = large[photos.labels(numbers)]
    distinct = distinct[usable[distinct]]
    kept, homes = photos[distinct], photos.datasets

    inputs, split_overlap = {}, {}
    for number, dataset in enumerate(opened):
        used, own = kept[kept.datasets == number], usable & (homes == number)
        unusable = by_dataset(unreadable)[number], by_dataset(blank)[number]
        digest = digest_of(used, used.labels(numbers), shared)
        inputs[dataset.name] = Input(dataset.path, digest, len(used), *unusable, int(own.sum()) - len(used))
        split_overlap[dataset.name] = len(_in_several(groups[own], photos[own].splits))
    rows_of_cells = np.split(np.arange(len(kept)), sizes[:, large].cumsum()[:-1])
    return Gathered(
        datasets=names,
        categories=categories,
        photos=kept,
        rows=dict(zip(product(names, categories), rows_of_cells, strict=True)),
        groups=groups[distinct],
        overlap=_in_several(groups[usable], homes[usable]),
        split_overlap=split_overlap,
        inputs=inputs,
        notes=notes,
    )


def digest_of(photos: Photos, labels: Rows, classes: Sequence[str]) -> str:
    """Unchanged by moving, renaming or reordering the files. `classes` are in sorted order."""
    digest = hashlib.sha256()
    for name, rows in zip(classes, rows_by_key(labels, len(classes)), strict=True):
        if len(rows):
            splits, images = photos[rows].splits, photos[rows].fingerprints
            order = np.lexsort((splits, images))
            digest.update(f"{name!a} {len(rows)}\n".encode() + images[order].astype(">u8").tobytes())
            digest.update(splits[order].data)
    return digest.hexdigest()


def draw(photos: Photos, strata: Rows, most: int | None, seed: int) -> Photos:
    """At most that many from each split of each stratum."""
    if most is None:
        return photos
    return photos[random_places(strata * (NO_SPLIT + 1) + photos.splits, np.random.default_rng(seed)) < most]


def _shared_categories(
    photos: Photos, datasets: Sequence[str], category_map: Path | str | None
) -> tuple[list[str], dict[str, int], list[str]]:
    """Their names, the position among those of each spelling, and sentences on what did not match."""
    names = load_map(category_map)
    spelled = {name: photos[photos.datasets == number].present_categories() for number, name in enumerate(datasets)}
    matching = match_categories(spelled, names)
    matching.require_shared()
    keys = {key: number for number, key in enumerate(sorted(matching.shared, key=matching.shared.__getitem__))}
    numbers = {name: keys[key] for name in photos.category_names if (key := names.key(name)) in keys}
    notes = matching.describe()
    for note in notes:
        log.info("%s", note)
    return sorted(matching.shared.values()), numbers, notes


def _distinct(photos: Photos, cells: Rows, groups: Rows) -> Rows:
    """One copy of each photograph in each cell, by cell and then by digest.

    It is one that is held out for testing if any is, and then the largest.
    """
    fingerprints, splits = photos.fingerprints, photos.splits
    best_first = np.lexsort((fingerprints, photos.pixel_counts, splits == VAL, splits == TEST))[::-1]
    rows = best_first[first_of_each((cells * len(photos) + groups)[best_first])]
    return rows[np.lexsort((fingerprints[rows], cells[rows]))]


def _large_enough(
    sizes: Rows, datasets: Sequence[str], categories: Sequence[str], least: int, notes: list[str]
) -> NDArray[np.bool_]:
    """For each category, from the datasets × categories table of distinct photographs."""
    large: NDArray[np.bool_] = sizes.min(axis=0) >= least
    poorest = zip(categories, sizes.min(axis=0).tolist(), sizes.argmin(axis=0).tolist(), strict=True)
    scarce = [f"{category} ({count} in {datasets[number]})" for category, count, number in poorest if count < least]
    if not large.any():
        raise PlacesbuildError(
            f"No shared category has {least} distinct, readable photographs in every dataset: {some_of(scarce)}."
        )
    if scarce:
        notes.append(f"Left out, with fewer than {least} distinct photographs: {some_of(scarce)}.")
        log.warning("%s", notes[-1])
    return large


def _in_several(groups: Rows, places: NDArray[Any]) -> Rows:
    """The groups that were seen in more than one place."""
    one_place = np.zeros(groups.max() + 1, places.dtype)
    one_place[groups] = places
    return np.unique(groups[one_place[groups] != places])
