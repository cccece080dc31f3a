"""The pairs of images that a trial draws from: all of them for diversity, nearest neighbours for density."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from placesbuild.learn.features import Features

Levels = NDArray[np.int32]
Floats = NDArray[np.float64]

# A distance is known by its float's leading bits: four significant digits, which is all that the cached
# features hold. Pairs can then be counted by level, exactly, with no sorting and in bounded memory.
_DROPPED_BITS = 10
_SMALLEST_DISTANCE = np.float32(2**-20)
_LOWEST = int(_SMALLEST_DISTANCE.view(np.int32)) >> _DROPPED_BITS
LEVELS = (int(np.float32(4).view(np.int32)) >> _DROPPED_BITS) - _LOWEST + 1
_NO_PAIR = LEVELS - 1
_BLOCK_CELLS = 2**22


class Pairs(Protocol):
    @property
    def counts(self) -> NDArray[np.int64]:
        """How many pairs lie at each level of distance."""

    def covariance(self, values: Floats) -> Floats:
        """How the mean over the pairs of `values` (levels × quantities, centred) varies between samples of images."""


class Neighbours(NamedTuple):
    position: NDArray[np.int64]
    distance: Features
    """One minus the cosine."""


def distance_blocks(features: Features) -> Iterator[tuple[slice, Features]]:
    """The cosine distances among unit rows, some rows at a time. An image is infinitely far from itself."""
    height = max(1, _BLOCK_CELLS // len(features))
    for start in range(0, len(features), height):
        block = features[start : start + height] @ features.T
        np.subtract(1, block, out=block)
        np.fill_diagonal(block[:, start:], np.inf)
        yield slice(start, start + len(block)), block


def nearest_neighbours(features: Features) -> Neighbours:
    """For each row, the closest other row."""
    return _joined([_nearest(block) for _, block in distance_blocks(features)])


def _nearest(block: Features) -> Neighbours:
    position = block.argmin(axis=1)
    return Neighbours(position, block[np.arange(len(block)), position])


def _joined(parts: list[Neighbours]) -> Neighbours:
    return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))


def to_levels(distances: Features) -> Levels:
    levels = distances.clip(_SMALLEST_DISTANCE, 4).view(np.int32)
    levels >>= _DROPPED_BITS
    levels -= _LOWEST
    return levels


class AllPairs:
    """Every pair of two different images."""

    def __init__(self, features: Features) -> None:
        self._features = features
        counts, nearest = np.zeros(LEVELS, np.int64), []
        for _, block in distance_blocks(features):
            nearest.append(_nearest(block))
            levels = to_levels(block).astype(np.intp)
            counts += np.bincount(levels.ravel(), minlength=LEVELS)
        counts[_NO_PAIR] = 0
        self.counts = counts  # Each pair twice, once from either end.
        self.neighbours = _joined(nearest)
        self._whole = [levels] if len(nearest) == 1 else []

    def image_sums(self, values: Floats) -> Floats:
        """For each image, the sum of `values` over the pairs that it is in."""
        columns = np.ascontiguousarray(values.T, np.float32)
        blocks = self._whole or (to_levels(block).astype(np.intp) for _, block in distance_blocks(self._features))
        sums = [[column.take(levels, mode="clip").sum(axis=1) for column in columns] for levels in blocks]
        return np.concatenate(sums, axis=1, dtype=np.float64).T

    def covariance(self, values: Floats) -> Floats:
        """The jackknife over images, less the part that it counts twice because a pair has two ends."""
        size, sums, used = len(self._features), self.image_sums(values), np.flatnonzero(self.counts)
        own = (values[used].T * self.counts[used]) @ values[used] / 2
        pairs, apart = size * (size - 1) / 2, (size - 2) * (size - 3) / 2
        return _at_least((sums.T @ sums - own) / (pairs * apart), own / pairs**2)


class NearestPairs:
    """Each image with its nearest neighbour."""

    def __init__(self, neighbours: Neighbours) -> None:
        self._position, self._levels = neighbours.position, to_levels(neighbours.distance)
        self.counts = np.bincount(self._levels, minlength=LEVELS)

    def covariance(self, values: Floats) -> Floats:
        """Pairs that share an image vary together, and two images that are each other's nearest are one pair."""
        size, own = len(self._position), values[self._levels]
        sums = own.copy()
        np.add.at(sums, self._position, own)
        mutual = self._position[self._position] == np.arange(size)
        alone = (own.T * (1 + mutual)) @ own
        # Centring removes as much of the spread as the share of the pairs of pairs that touch.
        touching = np.square(1 + np.bincount(self._position, minlength=size)).sum() - size - mutual.sum()
        return _at_least((sums.T @ sums - alone) / max(size**2 - touching, size), alone / size**2)


def equal_size_neighbours(features: Features, size: int, random: np.random.Generator) -> Neighbours:
    """Deal the images into as many pools of `size` as they fill, and find neighbours inside each."""
    pools = random.permutation(len(features))[: len(features) // size * size].reshape(-1, size)
    found = (nearest_neighbours(features[pool]) for pool in pools)
    return _joined([Neighbours(some.position + size * n, some.distance) for n, some in enumerate(found)])


def _at_least(estimate: Floats, floor: Floats) -> Floats:
    """Sharing images only adds variance to that of independent pairs; a small sample can suggest otherwise."""
    spread, directions = np.linalg.eigh(estimate - floor)
    return np.asarray(floor + (directions * spread.clip(0)) @ directions.T)
