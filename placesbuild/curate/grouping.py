"""Groups of copies among pictures that are in no workspace."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from placesbuild.imaging.refs import Picture


def group_copies(pictures: Sequence[Picture], *, hash_only: bool = False) -> NDArray[np.int64]:
    """For each picture, the position of the best copy in its group: its own, if it has no copy."""
    first: dict[bytes, int] = {}
    return np.array([first.setdefault(p.measurement.digest, n) for n, p in enumerate(pictures)], np.int64)
