"""Which images train a network, which choose its checkpoint, and which it never sees."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.dataset import Dataset, Sample
from placesbuild.formats.matching import CategoryMap
from placesbuild.formats.survey import Photo, survey
from placesbuild.learn.defaults import HELD_OUT

GroupCopies = Callable[[Sequence[Photo]], NDArray[np.int64]]
"""For each photo, the position of one that stands for its group. The duplicate finder is in a layer above this."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelled:
    photos: list[Photo]
    labels: NDArray[np.int64]


@dataclass(frozen=True)
class Partition:
    classes: list[str]
    aliases: dict[str, str]
    train: Labelled
    val: Labelled
    held_out: int
    """Images carved out for `evaluate`."""
    unreadable: int

    def digest(self) -> str:
        digest = hashlib.sha256()
        for part in (self.train, self.val):
            digest.update(b"".join(photo.measurement.digest for photo in part.photos) + part.labels.tobytes() + b"|")
        return digest.hexdigest()


def label(photos: Sequence[Photo], classes: Sequence[str], names: CategoryMap) -> Labelled:
    """The photos of those classes in the order of their digests: a shuffle that no renaming of files changes."""
    index = {names.key(name): number for number, name in enumerate(classes)}
    labels = {name: index.get(names.key(name), -1) for name in {photo.sample.category for photo in photos}}
    known = [photo for photo in photos if labels[photo.sample.category] >= 0]
    known.sort(key=lambda photo: (photo.measurement.digest, labels[photo.sample.category]))
    return Labelled(known, np.array([labels[photo.sample.category] for photo in known], np.int64))


@dataclass(slots=True)
class _Entry:
    photo: Photo
    role: str
    stratum: tuple[str, str]
    """Its dataset and its class."""
    shares: Mapping[str, float]
    """How much of its stratum is to be carved out, by role."""

    @property
    def mark(self) -> bytes | int:
        """Equal for copies. The perceptual hash of a blank image says nothing."""
        measurement = self.photo.measurement
        return measurement.digest if measurement.blank else measurement.phash


def partition(
    datasets: Sequence[Dataset],
    names: CategoryMap,
    val: float | None,
    test: float,
    seed: int,
    group_copies: GroupCopies | None = None,
) -> Partition:
    """Use each dataset's own splits, and carve what it lacks. With `val`, its own validation split is left alone."""
    entries: list[_Entry] = []
    unreadable = 0
    for dataset in datasets:
        training, validation, has_splits = _own_splits(dataset)
        validation = validation if val is None else []
        shares = {"val": 0 if validation else HELD_OUT if val is None else val, "test": 0 if has_splits else test}
        for role, samples in (("train", training), ("val", validation)):
            found = survey(samples)
            unreadable += len(found.unreadable)
            strata = {name: (dataset.name, names.key(name)) for name in {sample.category for sample in samples}}
            entries += [_Entry(photo, role, strata[photo.sample.category], shares) for photo in found.photos]
    spellings = dict.fromkeys(entry.photo.sample.category for entry in entries)
    trained = dict.fromkeys(entry.photo.sample.category for entry in entries if entry.role == "train")
    by_key = {names.key(name): names.name(name) for name in reversed(trained)}
    classes = sorted(by_key.values())
    if len(classes) < 2:
        found_classes = f"only one, '{classes[0]}'" if classes else "none"
        raise PlacesbuildError(f"Training needs readable images of two classes or more, and there is {found_classes}.")

    if any(any(entry.shares.values()) for entry in entries):
        _carve(entries, _groups(entries, group_copies), seed)
    roles = Counter(entry.role for entry in entries)
    in_training = {entry.mark for entry in entries if entry.role == "train"}
    unseen = [entry.photo for entry in entries if entry.role == "val" and entry.mark not in in_training]
    chosen = label(unseen, classes, names)
    if copies := roles["val"] - len(unseen):
        log.warning("Left out of validation: %d with a copy among the training images.", copies)
    if strangers := len(unseen) - len(chosen.photos):
        log.warning("Left out of validation: %d of classes that have no training image.", strangers)
    aliases = {name: by_key[key] for name in spellings if by_key.get(key := names.key(name), name) != name}
    train = label([entry.photo for entry in entries if entry.role == "train"], classes, names)
    return Partition(classes, aliases, train, chosen, roles["test"], unreadable)


def _own_splits(dataset: Dataset) -> tuple[list[Sample], list[Sample], bool]:
    """Training samples, validation samples, and whether the dataset sets any images apart."""
    by_split: dict[str, list[Sample]] = defaultdict(list)
    for sample in dataset.samples():
        by_split[sample.split or "train"].append(sample)
    if len(by_split) == 1:
        ((split, samples),) = by_split.items()
        if split != "train":
            log.warning("%s has only a %s split, which is divided for training.", dataset.name, split)
        return samples, [], False
    if "train" not in by_split:
        raise PlacesbuildError(f"{dataset.path} has validation and test images, but none for training.")
    return by_split["train"], by_split["val"], True


def _groups(entries: Sequence[_Entry], group_copies: GroupCopies | None) -> list[list[_Entry]]:
    """Entries that are joined by equal marks or by the duplicate finder, at any remove."""
    first: dict[bytes | int, int] = {}
    every = np.arange(len(entries))
    equal = [first.setdefault(entry.mark, number) for number, entry in enumerate(entries)]
    near = group_copies([entry.photo for entry in entries]) if group_copies else every
    links = coo_array((np.ones(2 * len(every)), (np.tile(every, 2), np.concatenate([equal, near]))), (len(every),) * 2)
    count, numbers = connected_components(links, directed=False)
    groups: list[list[_Entry]] = [[] for _ in range(count)]
    for entry, number in zip(entries, numbers.tolist(), strict=True):
        groups[number].append(entry)
    return groups


def _carve(entries: Sequence[_Entry], groups: list[list[_Entry]], seed: int) -> None:
    """Move whole groups of copies out of training, stratum by stratum. Each stratum keeps a training image."""

    def lot(group: list[_Entry]) -> bytes:
        return hashlib.sha256(min(entry.photo.measurement.digest for entry in group) + str(seed).encode()).digest()

    drawn = sorted(groups, key=lot)
    left = Counter(entry.stratum for entry in entries if entry.role == "train")
    sizes, shares = left.copy(), {entry.stratum: entry.shares for entry in entries}
    for role in ("val", "test"):
        owed = Counter({s: max(1, round(n * shares[s][role])) for s, n in sizes.items() if n > 2 and shares[s][role]})
        for group in drawn:
            if not all(entry.role == "train" and owed[entry.stratum] > 0 for entry in group):
                continue
            taken = Counter(entry.stratum for entry in group)
            if all(count < left[stratum] and count <= 2 * owed[stratum] for stratum, count in taken.items()):
                left.subtract(taken)
                owed.subtract(taken)
                for entry in group:
                    entry.role = role
