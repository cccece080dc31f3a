"""An index of copy features, and the pairs that it proposes."""

import math
from pathlib import Path

import faiss
import numpy as np
from numpy.typing import NDArray

from placesbuild.curate.hash_search import Pairs
from placesbuild.files import replacing
from placesbuild.learn.features import Features

TRAINING_SAMPLE = 60_000

_DIMENSIONS = 192
_LARGEST_EXACT_INDEX = 30_000
# A query reads this many vectors of a million; the number grows with the square root of the index.
_SCANNED_AT_A_MILLION = 150_000
_NEIGHBOURS = 16
_PROPOSED = 4
# The last neighbour shows how alike unrelated pictures are just there, in a pool of this size. A copy stands
# out from that, or else it is one of a crowd of copies and very close.
_STANDS_OUT_BY = 0.09
_VERY_CLOSE = 0.7


class FeatureIndex:
    def __init__(self, index: faiss.Index) -> None:
        self._index = index

    @classmethod
    def train(cls, sample: Features, size: int) -> "FeatureIndex":
        """An empty index for about `size` vectors that are like the sample."""
        if size <= _LARGEST_EXACT_INDEX:
            inner = faiss.index_factory(_DIMENSIONS, "IDMap,Flat", faiss.METRIC_INNER_PRODUCT)
        else:
            lists = min(round(math.sqrt(size)), len(sample) // 40)
            inner = faiss.index_factory(_DIMENSIONS, f"IVF{lists},PQ{_DIMENSIONS // 2}x4fs", faiss.METRIC_INNER_PRODUCT)
            faiss.extract_index_ivf(inner).nprobe = math.ceil(
                lists * min(1, _SCANNED_AT_A_MILLION / math.sqrt(1e6 * size))
            )
        index = faiss.IndexPreTransform(faiss.NormalizationTransform(_DIMENSIONS), inner)
        index.prepend_transform(_whitening(sample))
        index.train(sample)
        return cls(index)

    @classmethod
    def load(cls, path: Path) -> "FeatureIndex | None":
        """None if the file is missing or damaged; it can always be made again."""
        try:
            return cls(faiss.read_index(str(path)))
        except RuntimeError:
            return None

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            # Python's own writing reports a full disk as it does everywhere else.
            draft.write_bytes(faiss.serialize_index(self._index).data)

    def add(self, ids: NDArray[np.int64], vectors: Features) -> None:
        self._index.add_with_ids(vectors, ids)

    def neighbours(self, vectors: Features, count: int) -> tuple[Features, NDArray[np.int64]]:
        """Cosines and ids, nearest first; the id is -1 where the index has too few."""
        return self._index.search(vectors, count)

    def propose(self, ids: NDArray[np.int64], vectors: Features) -> Pairs:
        """Pairs of one of `ids` and an id in the index that may be a copy of it."""
        cosines, found = self.neighbours(vectors, _NEIGHBOURS + 1)
        background = np.maximum(cosines[:, -1:], -2)
        likely = (cosines >= np.minimum(background + _STANDS_OUT_BY, _VERY_CLOSE)) & (found >= 0)
        likely &= found != ids[:, None]
        rows, columns = np.nonzero(likely & (likely.cumsum(axis=1) <= _PROPOSED))
        return np.stack([ids[rows], found[rows, columns]], axis=1)


def _whitening(sample: Features) -> faiss.LinearTransform:
    """Even out the directions, so that what all photographs of a kind share stops deciding the cosine."""
    mean = sample.mean(axis=0)
    centred = sample - mean
    variances, directions = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(sample))
    # A small sample says little about the weak directions, so they are not trusted as far.
    floor = variances.mean() * (0.01 + 20 / len(sample)) + 1e-12
    matrix = (directions / np.sqrt(variances.clip(0) + floor))[:, -_DIMENSIONS:].T.astype(np.float32)
    transform = faiss.LinearTransform(sample.shape[1], _DIMENSIONS, True)
    faiss.copy_array_to_vector(matrix.ravel(), transform.A)
    faiss.copy_array_to_vector(-matrix @ mean, transform.b)
    transform.is_trained = True
    return transform
