"""`audit`: what is wrong with any datasets, without changing them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

import numpy as np

from placesbuild.curate.grouping import group_copies
from placesbuild.files import NOT_IN_JSON
from placesbuild.formats.dataset import SPLITS
from placesbuild.formats.matching import load_map
from placesbuild.formats.photos import Photo, Photos, list_photos
from placesbuild.formats.readers import open_datasets
from placesbuild.formats.survey import survey
from placesbuild.imaging.measurement import DEFAULT_MIN_SIZE
from placesbuild.workspace.rules import TOO_SMALL, quality


@dataclass(frozen=True, slots=True)
class AuditedFile:
    dataset: str
    origin: str
    category: str
    split: str | None
    photo: Photo = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True, slots=True)
class Problem:
    file: AuditedFile
    reason: str


@dataclass(frozen=True)
class CopyGroup:
    """The files that show one photograph, best first."""

    files: list[AuditedFile]
    conflicting_labels: bool
    """Within one dataset; different datasets are free to name things differently."""
    across_splits: bool
    across_datasets: bool


@dataclass(frozen=True)
class DatasetAudit:
    files: int
    unreadable: int
    small: int
    blank: int
    copies: int
    """Files beyond the first of each photograph."""
    conflicts: int
    """Photographs with more than one label."""
    split_leaks: int
    """Photographs in more than one split."""


@dataclass(frozen=True)
class Audit:
    datasets: dict[str, DatasetAudit]
    shared: dict[str, dict[str, int]]
    """Photographs that each dataset shares with each other one."""
    leaks: int
    """Photographs in more than one split or more than one dataset."""
    problems: list[Problem]
    """Small files last: a dataset may have nothing else, and they would crowd out the real faults."""
    groups: list[CopyGroup]
    """Leaks first, then conflicts."""


def audit(
    datasets: Sequence[Path | str],
    *,
    min_size: int = DEFAULT_MIN_SIZE,
    hash_only: bool = False,
    category_map: Path | str | None = None,
) -> Audit:
    """Find unreadable, small and blank files, copies, conflicting labels, and leaks."""
    label = load_map(category_map).key
    opened = open_datasets(datasets)
    dataset_names = [dataset.name for dataset in opened]
    listed = list_photos(*(dataset.samples() for dataset in opened))
    photos, unreadable, reasons = survey(listed, warn=False)
    small, blank, usable = photos[photos.shorter_sides < min_size], photos[photos.blank], photos[~photos.blank]

    def files_of(some: Photos) -> list[AuditedFile]:
        homes = (dataset_names[number] for number in some.datasets)
        return [AuditedFile(home, *photo[1:4], photo) for home, photo in zip(homes, some, strict=True)]

    kinds = {"files": listed, "unreadable": unreadable, "small": small, "blank": blank}
    counts = {
        name: Counter({kind: int((some.datasets == number).sum()) for kind, some in kinds.items()})
        for number, name in enumerate(dataset_names)
    }
    problems = [
        *map(Problem, files_of(unreadable), reasons),
        *(Problem(file, "blank") for file in files_of(blank)),
        *(Problem(file, TOO_SMALL) for file in files_of(small)),
    ]

    leaders = group_copies(usable, hash_only=hash_only)
    copied = np.bincount(leaders)[leaders] > 1
    members: dict[int, list[AuditedFile]] = defaultdict(list)
    for leader, file in zip(leaders[copied].tolist(), files_of(usable[copied]), strict=True):
        members[leader].append(file)

    groups = []
    shared = {name: {other: 0 for other in counts if other != name} for name in counts}
    for files in members.values():
        files.sort(key=lambda file: quality(file.photo.measurement))
        names = {file.dataset for file in files}
        within = {name: [file for file in files if file.dataset == name] for name in names}
        conflicts = {name: len({label(file.category) for file in own}) > 1 for name, own in within.items()}
        leaks = {name: len({file.split for file in own}.intersection(SPLITS)) > 1 for name, own in within.items()}
        for name, own in within.items():
            counts[name].update(copies=len(own) - 1, conflicts=conflicts[name], split_leaks=leaks[name])
        for first, second in combinations(names, 2):
            shared[first][second] += 1
            shared[second][first] += 1
        groups.append(CopyGroup(files, any(conflicts.values()), any(leaks.values()), len(names) > 1))
    groups.sort(key=lambda group: (not group.across_splits, not group.across_datasets, not group.conflicting_labels))
    return Audit(
        datasets={
            name: DatasetAudit(**{key: int(count[key]) for key in DatasetAudit.__dataclass_fields__})
            for name, count in counts.items()
        },
        shared=shared,
        leaks=sum(group.across_splits or group.across_datasets for group in groups),
        problems=problems,
        groups=groups,
    )
