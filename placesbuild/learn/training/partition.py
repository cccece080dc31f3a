"""Which images train a network, which choose its checkpoint, and which it never sees."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.dataset import NO_SPLIT, SPLITS, TEST, TRAIN, VAL, Dataset
from placesbuild.formats.matching import CategoryMap
from placesbuild.formats.photos import Photos, list_photos
from placesbuild.formats.survey import survey
from placesbuild.learn.defaults import HELD_OUT
from placesbuild.strata import Rows

GroupCopies = Callable[[Photos], Rows]
"""For each photo, the position of one that stands for its group. The duplicate finder is in a layer above this."""

Roles = NDArray[np.uint8]
"""TRAIN, VAL, TEST, or NO_SPLIT for an image that plays no part."""

log = logging.getLogger(__name__)


class Labelled(NamedTuple):
    photos: Photos
    labels: Rows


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
        for photos, labels in (self.train, self.val):
            for image in photos.digests():
                digest.update(image)
            digest.update(labels.tobytes() + b"|")
        return digest.hexdigest()


def in_digest_order(photos: Photos, labels: Rows) -> Labelled:
    """A shuffle that no renaming of files changes."""
    order = np.lexsort((labels, photos.fingerprints))
    return Labelled(photos[order], labels[order])


def partition(
    datasets: Sequence[Dataset],
    names: CategoryMap,
    val: float | None,
    test: float,
    seed: int,
    group_copies: GroupCopies | None = None,
) -> Partition:
    """Use each dataset's own splits, and carve what it lacks. With `val`, its own validation split is left alone."""
    photos = list_photos(*(dataset.samples() for dataset in datasets))
    roles, shares = _own_roles(datasets, photos, val, test)
    photos, unreadable, _ = survey(photos[roles != NO_SPLIT])
    roles = roles[photos.positions]

    by_key = {names.key(name): names.name(name) for name in reversed(photos[roles == TRAIN].present_categories())}
    classes = sorted(by_key.values())
    if len(classes) < 2:
        found_classes = f"only one, '{classes[0]}'" if classes else "none"
        raise PlacesbuildError(f"Training needs readable images of two classes or more, and there is {found_classes}.")
    class_of = {name: by_key[key] for name in photos.present_categories() if (key := names.key(name)) in by_key}
    numbers = {name: number for number, name in enumerate(classes)}
    labels = photos.labels({name: numbers[own] for name, own in class_of.items()})

    if shares.any():
        strata = photos.datasets.astype(np.int64) * len(classes) + labels
        _carve(photos, roles, strata, shares.repeat(len(classes), 0), _groups(photos, group_copies), seed)

    marks, training = photos.marks(), roles == TRAIN
    chosen = np.flatnonzero(roles == VAL)
    copies, strangers = np.isin(marks[chosen], marks[training]), labels[chosen] < 0
    if copies.any():
        log.warning("Left out of validation: %d with a copy among the training images.", copies.sum())
    if count := (strangers & ~copies).sum():
        log.warning("Left out of validation: %d of classes that have no training image.", count)
    chosen = chosen[~(copies | strangers)]
    return Partition(
        classes=classes,
        aliases={name: own for name, own in class_of.items() if own != name},
        train=in_digest_order(photos[training], labels[training]),
        val=in_digest_order(photos[chosen], labels[chosen]),
        held_out=int((roles == TEST).sum()),
        unreadable=len(unreadable),
    )


def _own_roles(
    datasets: Sequence[Dataset], photos: Photos, val: float | None, test: float
) -> tuple[Roles, NDArray[np.float64]]:
    """Each photo's role by its dataset's own splits, and datasets × roles: the share that is still to be carved."""
    roles, shares = photos.splits, np.zeros((len(datasets), len(SPLITS)))
    roles[roles == NO_SPLIT] = TRAIN
    for number, dataset in enumerate(datasets):
        own = photos.datasets == number
        present = np.unique(roles[own]).tolist()
        if len(present) == 1:
            if present != [TRAIN]:
                log.warning("%s has only a %s split, which is divided for training.", dataset.name, SPLITS[present[0]])
            roles[own], shares[number, TEST] = TRAIN, test
        elif TRAIN not in present:
            raise PlacesbuildError(f"{dataset.path} has validation and test images, but none for training.")
        if val is not None or len(present) == 1 or VAL not in present:
            shares[number, VAL] = HELD_OUT if val is None else val
    roles[(roles == TEST) | ((roles == VAL) & (val is not None))] = NO_SPLIT
    return roles, shares


def _groups(photos: Photos, group_copies: GroupCopies | None) -> Rows:
    """A number for each photo, shared by those that equal marks or the duplicate finder join, at any remove."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    def links(partners: Rows) -> Rows:
        rows = np.flatnonzero(partners != np.arange(len(partners)))
        return np.stack([rows, partners[rows]])

    found = [links(group_copies(photos))] if group_copies else []
    _, first, mark = np.unique(photos.marks(), return_index=True, return_inverse=True)
    ends = np.hstack([*found, links(first[mark])])
    graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(photos),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])


def _carve(photos: Photos, roles: Roles, strata: Rows, shares: NDArray[np.float64], groups: Rows, seed: int) -> None:
    """Move whole groups of copies out of training, stratum by stratum. Each stratum keeps a training image."""
    members, bounds = np.lexsort((photos.fingerprints, groups)), np.r_[0, np.bincount(groups).cumsum()]
    salt = str(seed).encode()
    lots = (hashlib.sha256(lowest + salt).digest()[:8] for lowest in photos[members[bounds[:-1]]].digests())
    drawn = np.fromiter(lots, "S8", len(bounds) - 1).argsort()
    sizes = np.bincount(strata[roles == TRAIN]).tolist()
    left = sizes.copy()
    for role in (VAL, TEST):
        wanted = zip(sizes, shares[:, role].tolist(), strict=False)
        owed = {stratum: max(1, round(n * share)) for stratum, (n, share) in enumerate(wanted) if n > 2 and share}
        for group in drawn:
            if not owed:
                break
            rows = members[bounds[group] : bounds[group + 1]]
            if strata[rows[0]] not in owed or (roles[rows] != TRAIN).any():
                continue
            taken = Counter(strata[rows].tolist())
            if all(count < left[stratum] and count <= 2 * owed.get(stratum, 0) for stratum, count in taken.items()):
                roles[rows] = role
                for stratum, count in taken.items():
                    left[stratum] -= count
                    owed[stratum] -= count
                    if owed[stratum] <= 0:
                        del owed[stratum]
