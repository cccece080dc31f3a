"""`audit`: what is wrong with any datasets, without changing them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from placesbuild.curate.grouping import group_copies
from placesbuild.files import NOT_IN_JSON
from placesbuild.formats.dataset import SPLITS
from placesbuild.formats.matching import load_map
from placesbuild.formats.readers import open_datasets
from placesbuild.formats.survey import Photo, survey
from placesbuild.imaging.measurement import DEFAULT_MIN_SIZE
from placesbuild.workspace.rules import TOO_SMALL, quality


@dataclass(frozen=True)
class AuditedFile:
    dataset: str
    origin: str
    category: str
    split: str | None
    photo: Photo | None = field(metadata=NOT_IN_JSON, repr=False)


@dataclass(frozen=True)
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
    problems: list[Problem] = []
    usable: list[tuple[AuditedFile, Photo]] = []
    counts: dict[str, Counter[str]] = {}
    for dataset in open_datasets(datasets):
        found = survey(dataset.samples(), warn=False)
        count = counts[dataset.name] = Counter(files=len(found.photos) + len(found.unreadable))
        for sample, reason in found.unreadable:
            problems.append(
                Problem(AuditedFile(dataset.name, sample.origin, sample.category, sample.split, None), reason)
            )
            count["unreadable"] += 1
        for photo in found.photos:
            file = AuditedFile(dataset.name, photo.sample.origin, photo.sample.category, photo.sample.split, photo)
            if photo.measurement.smaller_than(min_size):
                problems.append(Problem(file, TOO_SMALL))
                count["small"] += 1
            if photo.measurement.blank:
                problems.append(Problem(file, "blank"))
                count["blank"] += 1
            else:
                usable.append((file, photo))

    members: dict[int, list[tuple[AuditedFile, Photo]]] = defaultdict(list)
    leaders = group_copies([photo for _, photo in usable], hash_only=hash_only)
    for leader, entry in zip(leaders.tolist(), usable, strict=True):
        members[leader].append(entry)
    groups = []
    shared = {name: {other: 0 for other in counts if other != name} for name in counts}
    for entries in (entries for entries in members.values() if len(entries) > 1):
        files = [file for file, _ in sorted(entries, key=lambda entry: quality(entry[1].measurement))]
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
