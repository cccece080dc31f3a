"""Accuracy as a mean over categories and over repeated draws, with its interval."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placesbuild.estimates import Estimate, proportion
from placesbuild.strata import Rows
from placesbuild.study.trials import fraction

Labels = NDArray[np.int64]


class Answers(NamedTuple):
    """What one trained classifier said of some test images."""

    rows: Rows
    truth: Labels
    predicted: Labels


def category_accuracy(rounds: Sequence[Answers]) -> dict[int, Estimate]:
    truth, right = _by_image(rounds)
    hits, sizes = np.bincount(truth, right), np.bincount(truth)
    return {int(label): proportion(float(hits[label]), int(sizes[label])) for label in np.flatnonzero(sizes)}


def accuracy(rounds: Sequence[Answers]) -> Estimate:
    """The interval allows for which images were tested, each counted once, and for the draws of training images."""
    truth, right = _by_image(rounds)
    sizes = np.bincount(truth)
    tested = sizes > 0
    means = np.bincount(truth, right) / sizes.clip(1)
    value, weight = float(means[tested].mean()), 1 / (sizes.clip(1) * tested.sum())
    spread = np.square(right - means[truth]) * (sizes / (sizes - 1).clip(1))[truth]
    shares = np.bincount(truth, spread) * np.square(weight)
    variance, worth = float(shares.sum()), 1 / float(np.square(weight[truth]).sum())
    # Satterthwaite: where small categories hold most of the variance, little is known of it.
    images = 1 + variance**2 / (np.square(shares) / (sizes - 1).clip(1)).sum() if variance > 1e-12 else worth
    if len(rounds) > 1:
        shifts = [
            np.average((one.predicted == one.truth) - means[one.truth], weights=weight[one.truth]) for one in rounds
        ]
        variance += float(np.var(shifts, ddof=1)) / len(rounds)
    # Categories that are all right or all wrong show no variance, and still leave room for doubt.
    return fraction(value, max(variance, value * (1 - value) / worth), float(images))


def _by_image(rounds: Sequence[Answers]) -> tuple[Labels, NDArray[np.floating]]:
    """Each tested image's label, and the share of its answers that were right."""
    rows, truth, predicted = map(np.concatenate, zip(*rounds, strict=True))
    _, first, image = np.unique(rows, return_index=True, return_inverse=True)
    return truth[first], np.bincount(image, truth == predicted) / np.bincount(image)
