"""The one duplicate finder: hashes and features propose, pixels confirm."""

import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from placesbuild.curate.hash_search import Hashes, Pairs, near_pairs
from placesbuild.imaging.refs import ImageRef, Picture
from placesbuild.parallel import batches, parallel_map
from placesbuild.progress import progress
from placesbuild.strata import places
from placesbuild.workspace.cache import open_shelf
from placesbuild.workspace.verdicts import components

if TYPE_CHECKING:
    from placesbuild.curate.feature_search import FeatureIndex
    from placesbuild.learn.features import Features

Ids = NDArray[np.int64]

METHOD = "1"
"""Raise it when the finder would give other answers, so that cached ones are not used."""
# Two shots of one kitchen from a step apart score about 0.8; copies nearly always pass 0.93.
COPY_SCORE = 0.86
# In anything smaller, such as handwritten digits, different pictures look alike; only equal bytes count.
SMALLEST_SIDE = 48
HASH_RADIUS = 6

_PROPOSALS_PER_HASH = 4
_KEEPERS_COMPARED = 8
_PAIRS_PER_TASK = 48
_PAIRS_PER_WRITE = 2000
_PAIRS_AT_ONCE = 100_000
_VECTORS_AT_ONCE = 50_000
_SCORE = struct.Struct("<d")


class Collection(Protocol):
    """Pictures by id, and what is known of their copies."""

    def pictures(self, ids: Iterable[int]) -> Mapping[int, Picture]: ...

    def best_first(self, ids: Iterable[int]) -> list[int]: ...

    def matches(self, ids: Iterable[int]) -> Mapping[int, set[int]]:
        """Which picture matches which, throughout the groups of these."""

    def record(self, copies: Sequence[tuple[int, int, float]]) -> None: ...


def propose_by_hash(ids: Ids, hashes: Hashes, new: int) -> Pairs:
    """Pairs that include one of the first `new` pictures: a few for each, nearest first."""
    pairs = near_pairs(hashes, HASH_RADIUS, first=new, enough=2 * _PROPOSALS_PER_HASH)
    distances = np.bitwise_count(hashes[pairs[:, 0]] ^ hashes[pairs[:, 1]])
    pairs = pairs[np.lexsort((pairs[:, 1], distances, pairs[:, 0]))]
    return ids[pairs[places(pairs[:, 0]) < _PROPOSALS_PER_HASH]]


def index_features(collection: Collection, ids: Ids, index: "FeatureIndex | None" = None) -> "FeatureIndex":
    """Add pictures to an index, or to a new one that is fitted to them."""
    from placesbuild.curate.feature_search import TRAINING_SAMPLE, FeatureIndex

    if index is None:
        sample = ids[np.linspace(0, len(ids) - 1, min(len(ids), TRAINING_SAMPLE)).astype(int)]
        index = FeatureIndex.train(np.concatenate([vectors for _, vectors in _features(collection, sample)]), len(ids))
    for some, vectors in _features(collection, ids):
        index.add(some, vectors)
    return index


def propose_by_features(collection: Collection, ids: Ids, index: "FeatureIndex") -> Pairs:
    pairs = [np.empty((0, 2), np.int64)]
    with progress("Searching for copies", len(ids)) as bar:
        for some, vectors in _features(collection, ids):
            pairs.append(index.propose(some, vectors))
            bar.update(len(some))
    return np.concatenate(pairs)


def link(collection: Collection, proposals: Pairs) -> None:
    """Record the proposals that are copies, and whatever else it takes to choose which copies to keep."""
    for touched in batches(sorted(confirm(collection, proposals)), _PAIRS_AT_ONCE):
        compared: set[tuple[int, int]] = set()
        while pairs := list(_undecided(collection, touched, compared)):
            compared.update(pairs)
            confirm(collection, np.array(pairs))


def confirm(collection: Collection, proposals: Pairs) -> set[int]:
    """Record the proposals that are copies, and return their pictures."""
    touched: set[int] = set()
    if not len(proposals):
        return touched
    pairs = np.unique(np.sort(proposals, axis=1), axis=0)
    # The parallel map has every core busy, so threads inside NumPy would only get in its way.
    with progress("Comparing pixels", len(pairs), "pairs") as bar, threadpool_limits(1, "blas"):
        for scored in batches(_scores(collection, pairs), _PAIRS_PER_WRITE):
            copies = [entry for entry in scored if entry[2] >= COPY_SCORE]
            collection.record(copies)
            touched.update(id for entry in copies for id in entry[:2])
            bar.update(len(scored))
    return touched


def _undecided(collection: Collection, touched: list[int], compared: set[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """A copy is dropped only for a kept picture that it matches itself, so each must meet the better ones."""
    matches = collection.matches(touched)
    for group in components(touched, matches):
        keepers: list[int] = []
        kept: set[int] = set()
        for member in collection.best_first(group) if len(group) > 2 else ():
            if kept.isdisjoint(matches[member]):
                pairs = ((keeper, member) for keeper in keepers[:_KEEPERS_COMPARED])
                if pair := next((pair for pair in pairs if pair not in compared), None):
                    yield pair
                else:
                    keepers.append(member)
                    kept.add(member)


def _features(collection: Collection, ids: Ids) -> Iterator[tuple[Ids, "Features"]]:
    from placesbuild.learn.copy_features import CopyFeatures
    from placesbuild.learn.features import embed

    for start in range(0, len(ids), _VECTORS_AT_ONCE):
        some = ids[start : start + _VECTORS_AT_ONCE]
        pictures = collection.pictures(some.tolist())
        yield some, embed([pictures[id] for id in some.tolist()], CopyFeatures())


def _scores(collection: Collection, pairs: Pairs) -> Iterator[tuple[int, int, float]]:
    """Each pair's score, from the cache where two files have met before."""
    with open_shelf("comparisons", METHOD) as shelf:
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            some = [(first, second) for first, second in pairs[start : start + _PAIRS_AT_ONCE].tolist()]
            pictures = collection.pictures({id for pair in some for id in pair})
            # In the order of their digests, so that the score does not depend on which came first.
            ordered = [sorted((pictures[a], pictures[b]), key=lambda one: one.measurement.digest) for a, b in some]
            keys = [a.measurement.digest[:16] + b.measurement.digest[:16] for a, b in ordered]
            known = shelf.get(keys)
            yield from (
                (*pair, _SCORE.unpack(known[key])[0]) for pair, key in zip(some, keys, strict=True) if key in known
            )
            tasks = list(batches((row for row, key in enumerate(keys) if key not in known), _PAIRS_PER_TASK))
            refs = ([(ordered[row][0].ref, ordered[row][1].ref) for row in rows] for rows in tasks)
            for rows, scores in zip(tasks, parallel_map(_score_batch, refs), strict=True):
                scored = {row: score for row, score in zip(rows, scores, strict=True) if score is not None}
                shelf.put((keys[row], _SCORE.pack(score)) for row, score in scored.items())
                yield from ((*some[row], score) for row, score in scored.items())


def _score_batch(pairs: list[tuple[ImageRef, ImageRef]]) -> list[float | None]:
    # OpenCV loads only if something was proposed.
    from placesbuild.curate.confirmation import score_pairs

    return score_pairs(pairs, COPY_SCORE)
