"""Two measures from later work that stand beside density and diversity: the Vendi score, and coverage."""

import numpy as np

from placesbuild.learn.features import Features

COVERAGE_NEIGHBOURS = 5
SPREAD_SAMPLE = 300
"""Both grow with the number of images, so they are taken on equal samples of at most this many."""


def vendi_score(features: Features) -> float:
    """The effective number of different images: exp of the entropy of the cosine matrix's eigenvalues."""
    shares = np.linalg.eigvalsh(features @ features.T).astype(np.float64)
    shares = shares[shares > 0] / shares[shares > 0].sum()
    return float(np.exp(-shares @ np.log(shares)))


def coverage(covered: Features, by: Features) -> float:
    """The share of `covered` that has an image of `by` as close as its own fifth nearest neighbour."""
    rank = min(COVERAGE_NEIGHBOURS, len(covered) - 1) + 1  # The closest of all is the image itself.
    reach = np.partition(covered @ covered.T, -rank, axis=1)[:, -rank]
    return float(((covered @ by.T).max(axis=1) >= reach).mean())
