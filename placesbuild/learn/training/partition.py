"""Which images train a network, which choose its checkpoint, and which it never sees."""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.dataset import Dataset, Sample
from placesbuild.formats.matching import CategoryMap
from placesbuild.formats.survey import Photo, survey
from placesbuild.learn.recipes import HELD_OUT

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


def partition(datasets: Sequence[Dataset], names: CategoryMap, val: float | None, test: float, seed: int) -> Partition:
    """Use each dataset's own splits, and carve what it lacks. With `val`, its own validation split is left alone."""
    photos: list[Photo] = []
    roles: list[str] = []
    shares: dict[str, list[float]] = {"test": [], "val": []}
    unreadable = 0
    for dataset in datasets:
        training, validation, has_splits = _own_splits(dataset)
        validation = validation if val is None else []
        wanted = {"test": 0 if has_splits else test, "val": 0 if validation else HELD_OUT if val is None else val}
        for role, samples in (("train", training), ("val", validation)):
            found = survey(samples)
            unreadable += len(found.unreadable)
            photos += found.photos
            roles += [role] * len(found.photos)
            for carved, share in wanted.items():
                shares[carved] += [share] * len(found.photos)
    spellings = list(dict.fromkeys(photo.sample.category for photo in photos))
    trained = dict.fromkeys(p.sample.category for p, role in zip(photos, roles, strict=True) if role == "train")
    by_key = {names.key(name): names.name(name) for name in reversed(trained)}
    classes = sorted(by_key.values())
    if len(classes) < 2:
        found_classes = f"only one, '{classes[0]}'" if classes else "none"
        raise PlacesbuildError(f"Training needs readable images of two classes or more, and there is {found_classes}.")

    groups = _copy_groups(photos)
    _carve(photos, groups, roles, shares, names, seed)
    in_training = {group for group, role in zip(groups, roles, strict=True) if role == "train"}
    train = [photo for photo, role in zip(photos, roles, strict=True) if role == "train"]
    offered = [photo for photo, group, role in zip(photos, groups, roles, strict=True) if role == "val"]
    unseen = [p for p, g, role in zip(photos, groups, roles, strict=True) if role == "val" and g not in in_training]
    chosen = label(unseen, classes, names)
    if copies := len(offered) - len(unseen):
        log.warning("Left out of validation: %d with a copy among the training images.", copies)
    if strangers := len(unseen) - len(chosen.photos):
        log.warning("Left out of validation: %d of classes that have no training image.", strangers)
    aliases = {name: by_key[key] for name in spellings if by_key.get(key := names.key(name), name) != name}
    return Partition(classes, aliases, label(train, classes, names), chosen, roles.count("test"), unreadable)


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


def _copy_groups(photos: Sequence[Photo]) -> list[int]:
    """Join images with equal bytes or equal perceptual hashes. The hash of a blank image says nothing."""
    first: dict[bytes | int, int] = {}
    return [
        first.setdefault(photo.measurement.digest if photo.measurement.blank else photo.measurement.phash, position)
        for position, photo in enumerate(photos)
    ]


def _carve(
    photos: Sequence[Photo],
    groups: Sequence[int],
    roles: list[str],
    shares: dict[str, list[float]],
    names: CategoryMap,
    seed: int,
) -> None:
    """Move whole groups of copies out of training, class by class. Each class keeps a training image."""
    if not any(map(any, shares.values())):
        return
    keys = {name: names.key(name) for name in {photo.sample.category for photo in photos}}
    classes = [keys[photo.sample.category] for photo in photos]
    members: dict[int, list[int]] = defaultdict(list)
    for position, group in enumerate(groups):
        members[group].append(position)
    left = Counter(name for name, role in zip(classes, roles, strict=True) if role == "train")
    sizes = left.copy()

    def lot(group: list[int]) -> bytes:
        return hashlib.sha256(min(photos[n].measurement.digest for n in group) + str(seed).encode()).digest()

    drawn = sorted(members.values(), key=lot)
    for role in ("val", "test"):
        owed: dict[str, float] = defaultdict(float)
        for name, share in zip(classes, shares[role], strict=True):
            owed[name] += share
        owed = {name: max(1, round(count)) if count and sizes[name] > 2 else 0 for name, count in owed.items()}
        for group in drawn:
            if not all(roles[n] == "train" and shares[role][n] and owed[classes[n]] > 0 for n in group):
                continue
            taken = Counter(classes[n] for n in group)
            if all(count < left[name] and count <= 2 * owed[name] for name, count in taken.items()):
                left.subtract(taken)
                for position in group:
                    roles[position] = role
                    owed[classes[position]] -= 1
