"""From datasets to what is compared: the distinct, readable photographs of the categories that all share."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from placesbuild.curate.grouping import group_copies
from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.formats.dataset import Dataset, Sample
from placesbuild.formats.matching import load_map, match_categories, some_of
from placesbuild.formats.readers import open_datasets
from placesbuild.formats.survey import Photo, survey
from placesbuild.learn.svm import Rows

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Input:
    """What was measured of one dataset."""

    path: Path
    digest: str
    """SHA-256 of the images used, with their categories and splits."""
    images: int
    unreadable: int = 0
    blank: int = 0
    copies: int = 0
    """Left out as copies of another image in the same category of this dataset."""


@dataclass(frozen=True)
class Gathered:
    datasets: list[str]
    categories: list[str]
    photos: list[Photo]
    rows: dict[tuple[str, str], Rows]
    """Positions in `photos`, by dataset and category, in the order of the digests."""
    groups: NDArray[np.int64]
    """For each photo, a number that only its copies share."""
    overlap: set[int]
    """The groups found in more than one dataset. Empty unless gathered `across` datasets."""
    split_overlap: dict[str, set[int]]
    """For each dataset, the groups found in more than one of its own splits."""
    inputs: dict[str, Input]
    notes: list[str]
    """Sentences on the categories that were left out."""

    def of(self, dataset: str, category: str) -> list[Photo]:
        return [self.photos[row] for row in self.rows[dataset, category]]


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
    samples, notes = _shared_samples(opened, category_map)
    random = np.random.default_rng(seed)
    photos: list[Photo] = []
    cells: list[tuple[str, str]] = []
    groups: list[int] = []
    unusable = {}
    for name, by_category in samples.items():
        chosen = [(category, one) for category, some in by_category.items() for one in draw(some, per_category, random)]
        category_of = {sample.category: category for category, sample in chosen}
        found = survey(sample for _, sample in chosen)
        usable = [photo for photo in found.photos if not photo.measurement.blank]
        unusable[name] = len(found.unreadable), len(found.photos) - len(usable)
        if usable and not across:
            groups += (len(photos) + group_copies(usable, hash_only=hash_only)).tolist()
        photos += usable
        cells += [(name, category_of[photo.sample.category]) for photo in usable]
    if photos and across:
        groups = group_copies(photos, hash_only=hash_only).tolist()

    distinct = _distinct(photos, cells, groups)
    categories = _large_enough(distinct, samples, least, notes)
    kept = {(name, category): distinct[name, category] for name in samples for category in categories}
    starts = np.cumsum([0, *map(len, kept.values())])
    sizes = Counter(cells)
    inputs = {}
    for dataset in opened:
        used = [(category, photos[row]) for category in categories for row in kept[dataset.name, category]]
        copies = sum(sizes[dataset.name, category] for category in categories) - len(used)
        inputs[dataset.name] = Input(dataset.path, digest_of(used), len(used), *unusable[dataset.name], copies)
    places = [(cell[0], group, photo) for cell, group, photo in zip(cells, groups, photos, strict=True) if cell in kept]
    return Gathered(
        datasets=list(samples),
        categories=categories,
        photos=[photos[row] for rows in kept.values() for row in rows],
        rows={cell: np.arange(starts[n], starts[n + 1]) for n, cell in enumerate(kept)},
        groups=np.array([groups[row] for rows in kept.values() for row in rows], np.int64),
        overlap=_in_several((group, name) for name, group, _ in places),
        split_overlap={
            name: _in_several((group, photo.sample.split) for home, group, photo in places if home == name)
            for name in samples
        },
        inputs=inputs,
        notes=notes,
    )


def digest_of(labelled: Iterable[tuple[str, Photo]]) -> str:
    """Unchanged by moving, renaming or reordering the files."""
    lines = (f"{photo.measurement.digest.hex()} {photo.sample.split} {label!a}\n" for label, photo in labelled)
    return hashlib.sha256("".join(sorted(lines)).encode()).hexdigest()


def draw(samples: list[Sample], most: int | None, random: np.random.Generator) -> list[Sample]:
    """At most that many from each split."""
    if most is None:
        return samples
    taken: Counter[str | None] = Counter()
    chosen = []
    for place in random.permutation(len(samples)):
        taken[samples[place].split] += 1
        if taken[samples[place].split] <= most:
            chosen.append(place)
    return [samples[place] for place in sorted(chosen)]


def _shared_samples(
    datasets: Sequence[Dataset], category_map: Path | str | None
) -> tuple[dict[str, dict[str, list[Sample]]], list[str]]:
    """Samples by dataset and shared category, and what did not match."""
    names = load_map(category_map)
    spelled: dict[str, dict[str, list[Sample]]] = {dataset.name: defaultdict(list) for dataset in datasets}
    for dataset in datasets:
        for sample in dataset.samples():
            spelled[dataset.name][sample.category].append(sample)
    matching = match_categories(spelled, names)
    matching.require_shared()
    shared = {name: {category: list[Sample]() for category in sorted(matching.shared.values())} for name in spelled}
    for name, by_spelling in spelled.items():
        for spelling, samples in by_spelling.items():
            if names.key(spelling) in matching.shared:
                shared[name][matching.shared[names.key(spelling)]] += samples
    notes = matching.describe()
    for note in notes:
        log.info("%s", note)
    return shared, notes


def _distinct(
    photos: list[Photo], cells: list[tuple[str, str]], groups: list[int]
) -> Mapping[tuple[str, str], list[int]]:
    """One copy of each photograph in each cell: one that is held out for testing if any is, and then the largest."""

    def merit(row: int) -> tuple[bool, bool, int, bytes]:
        sample, image = photos[row]
        return sample.split == "test", sample.split == "val", image.width * image.height, image.digest

    best: dict[tuple[tuple[str, str], int], int] = {}
    for row, place in enumerate(zip(cells, groups, strict=True)):
        if place not in best or merit(row) > merit(best[place]):
            best[place] = row
    distinct = defaultdict(list)
    for row in sorted(best.values(), key=lambda row: photos[row].measurement.digest):
        distinct[cells[row]].append(row)
    return distinct


def _large_enough(
    distinct: Mapping[tuple[str, str], list[int]],
    samples: Mapping[str, Mapping[str, object]],
    least: int,
    notes: list[str],
) -> list[str]:
    categories, scarce = [], []
    for category in next(iter(samples.values())):
        count, name = min((len(distinct[name, category]), name) for name in samples)
        if count >= least:
            categories.append(category)
        else:
            scarce.append(f"{category} ({count} in {name})")
    if not categories:
        raise PlacesbuildError(
            f"No shared category has {least} distinct, readable photographs in every dataset: {some_of(scarce)}."
        )
    if scarce:
        notes.append(f"Left out, with fewer than {least} distinct photographs: {some_of(scarce)}.")
        log.warning("%s", notes[-1])
    return categories


def _in_several(sightings: Iterable[tuple[int, str | None]]) -> set[int]:
    """The groups that were seen in more than one place."""
    first: dict[int, str | None] = {}
    return {group for group, place in sightings if first.setdefault(group, place) != place}
