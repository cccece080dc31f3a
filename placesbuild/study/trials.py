"""The outcome of the paper's trial, computed exactly: which dataset holds the most similar pair."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from placesbuild.estimates import Z_95, Estimate, proportion
from placesbuild.study.pairs import LEVELS, Floats, Pairs


@dataclass(frozen=True)
class Wins:
    """Each dataset's chance of holding the pick."""

    chance: Floats
    covariance: Floats
    images: int
    """In the smallest sample: how well the covariance itself is known."""

    def estimate(self, dataset: int) -> Estimate:
        return fraction(float(self.chance[dataset]), float(self.covariance[dataset, dataset]), self.images)

    def loss(self, dataset: int) -> Estimate:
        """The chance of not holding the pick."""
        wins = self.estimate(dataset)
        return Estimate(1 - wins.value, 1 - wins.high, 1 - wins.low)

    def order(self, first: int, second: int) -> int:
        """1 if `first` wins more often, -1 if `second` does, 0 if the difference's 95% interval holds zero."""
        contrast = np.zeros(len(self.chance))
        contrast[[first, second]] = 1, -1
        difference, variance = contrast @ self.chance, contrast @ self.covariance @ contrast
        margin = _quantile(self.images) * math.sqrt(max(float(variance), 1e-12))
        return int(np.sign(difference)) if abs(difference) > margin else 0


def fraction(value: float, variance: float, images: float) -> Estimate:
    """Wilson's interval for as many independent trials as would have this variance, known from so many images."""
    value = min(1.0, max(0.0, value))
    variance *= (_quantile(images) / Z_95) ** 2
    # Samples that do not overlap at all show no variance, and still leave room for doubt.
    trials = value * (1 - value) / variance if variance > 1e-12 and 0 < value < 1 else images
    interval = proportion(value * trials, trials)
    return Estimate(value, min(value, interval.low), max(value, interval.high))


def _quantile(images: float) -> float:
    """Student's t by Fisher's expansion, which spares importing SciPy."""
    freedom = max(images - 1, 2)
    return Z_95 + (Z_95**3 + Z_95) / (4 * freedom) + (5 * Z_95**5 + 16 * Z_95**3 + 3 * Z_95) / (96 * freedom**2)


def mean_wins(categories: Sequence[Wins]) -> Wins:
    return Wins(
        np.mean([wins.chance for wins in categories], axis=0),
        np.mean([wins.covariance for wins in categories], axis=0) / len(categories),
        sum(wins.images for wins in categories),
    )


def contest(datasets: Sequence[Pairs], pairs: int, images: int) -> Wins:
    """A trial shows `pairs` pairs from each dataset, and the closest wins."""
    trial = Trial(datasets, pairs)
    covariance = np.sum([some.covariance(values) for some, values in zip(datasets, trial.effects(), strict=True)], 0)
    return Wins(trial.chance, covariance, images)


@cache
def _quadrature(degree: int) -> tuple[Floats, Floats]:
    """Points in 0 to 1, and their weights, that integrate a polynomial of this degree exactly."""
    points, weights = np.polynomial.legendre.leggauss(degree // 2 + 1)
    return (points + 1) / 2, weights / 2


class Trial:
    """P(A wins) = ∫ k · S_A^(k−1) · Π S_j^k dF_A, where S_j(t) is the share of j's pairs further apart than t.

    Pairs at one level are put in random order, which splits ties evenly and makes each S_j linear there.
    """

    def __init__(self, datasets: Sequence[Pairs], pairs: int) -> None:
        self._pairs = pairs
        self._used = np.flatnonzero(np.any([some.counts for some in datasets], axis=0))
        counts = np.array([some.counts[self._used] for some in datasets], np.float64)
        total = counts.sum(axis=1, keepdims=True)
        self._mass, self._further = counts / total, (total - counts.cumsum(axis=1)) / total
        self.chance: Floats = np.zeros(len(datasets))
        for point, weight in zip(*_quadrature(pairs * len(datasets) - 1), strict=True):
            survival = self._survival(point)
            self.chance += weight * pairs * (self._mass / survival) @ self._none_closer(point)

    def _survival(self, point: float) -> Floats:
        # The floor only ever divides a product that is zero.
        return np.asarray(np.maximum(self._further + point * self._mass, 1e-100))

    def _none_closer(self, point: float) -> Floats:
        return np.asarray((self._further + point * self._mass).prod(axis=0) ** self._pairs)

    def effects(self) -> Iterator[Floats]:
        """For each dataset, levels × datasets: how a pair of its own at that level moves every chance."""
        survival, none_closer = self._survival(0.5), self._none_closer(0.5)
        for dataset, mass in enumerate(self._mass):
            # A rival's pair at some level wins only if this dataset's pairs all lie beyond it.
            rivals = self._pairs**2 * (self._mass / survival) * (none_closer / survival[dataset])
            effect = rivals.cumsum(axis=1) - rivals / 2
            effect[dataset] = 0
            effect[dataset] = -effect.sum(axis=0)
            values = np.zeros((LEVELS, len(effect)))
            values[self._used] = (effect - (effect @ mass)[:, None]).T
            yield values
