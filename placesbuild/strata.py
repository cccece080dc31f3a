"""Rows that share a key, in arrays of millions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]


def rows_by_key(keys: NDArray[Any], count: int) -> list[Rows]:
    """For each key from 0 to `count` - 1, its rows in order."""
    return np.split(np.argsort(keys, kind="stable"), np.cumsum(np.bincount(keys, minlength=count))[:-1])


def places(keys: NDArray[Any]) -> Rows:
    """For each row, how many earlier rows have its key."""
    order = np.argsort(keys, kind="stable")
    ordered, found = keys[order], np.empty(len(keys), np.int64)
    found[order] = np.arange(len(keys)) - np.searchsorted(ordered, ordered)
    return found


def random_places(keys: NDArray[Any], random: np.random.Generator) -> Rows:
    """For each row, its place in a shuffle of the rows that have its key."""
    shuffled, found = random.permutation(len(keys)), np.empty(len(keys), np.int64)
    found[shuffled] = places(keys[shuffled])
    return found


def first_of_each(keys: NDArray[Any]) -> Rows:
    """The first row of each key, in the order of the rows."""
    return np.sort(np.unique(keys, return_index=True)[1])
