"""Searching a workspace for copies of its new images, or of another dataset's."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from placesbuild.curate import finder
from placesbuild.curate.finder import Ids
from placesbuild.curate.grouping import Loose
from placesbuild.curate.hash_search import Hashes
from placesbuild.formats.photos import Photos
from placesbuild.imaging.refs import Picture
from placesbuild.strata import first_of_each
from placesbuild.workspace.copies import Pool

if TYPE_CHECKING:
    from placesbuild.curate.feature_search import FeatureIndex


def search_hashes(pool: Pool, searched: int) -> None:
    """`searched` is the newest image that an earlier search covered."""
    ids, hashes = _hashes(pool)
    finder.link(pool, finder.propose_by_hash(ids, hashes, int(np.count_nonzero(ids > searched))))


def search_features(pool: Pool, searched: int) -> None:
    new = _looks(pool, searched)
    if len(new) and (searched or len(new) > 1) and (index := _current_index(pool, fresh=not searched)):
        finder.link(pool, finder.propose_by_features(pool, new, index))


def find_in_pool(pool: Pool, photos: Photos, *, hash_only: bool) -> list[int]:
    """The pool's images that are copies of any of these photos."""
    outside = Loose(photos[first_of_each(photos.fingerprints)])
    both = _PoolAndOutside(pool, outside)
    ids, hashes = outside.comparable()
    pool_ids, pool_hashes = _hashes(pool)
    proposals = finder.propose_by_hash(np.r_[~ids, pool_ids], np.r_[hashes, pool_hashes], len(ids))
    if not hash_only and len(ids) and (index := _current_index(pool, fresh=False)):
        outside.read_features(ids)
        proposals = np.r_[proposals, finder.propose_by_features(both, ~ids, index)]
    touched = finder.confirm(both, proposals[proposals[:, 1] >= 0])
    return [id for id in touched if id >= 0] + pool.ids_of(outside.members.digests())


class _PoolAndOutside(Loose):
    """The outside pictures take the negative ids, and nothing is written to the catalogue."""

    def __init__(self, pool: Pool, outside: Loose) -> None:
        super().__init__(outside.members)
        self._pool = pool

    def pictures(self, ids: Iterable[int]) -> Mapping[int, Picture]:
        ids = list(ids)
        return {**self._pool.pictures(ids), **{id: self.members[~id] for id in ids if id < 0}}


def _hashes(pool: Pool) -> tuple[Ids, Hashes]:
    rows = np.fromiter(chain.from_iterable(pool.hashes(finder.SMALLEST_SIDE)), np.int64).reshape(-1, 2)
    return rows[:, 0].copy(), rows[:, 1].copy().view(np.uint64)


def _looks(pool: Pool, after: int) -> Ids:
    return np.fromiter(pool.distinct_looks(finder.SMALLEST_SIDE, after), np.int64)


def _current_index(pool: Pool, *, fresh: bool) -> "FeatureIndex | None":
    """The workspace's index with every image in it; None if it has none to hold.

    A file's name says the newest image when it was fitted and the newest that it holds. It is fitted again
    each time the pool has doubled.
    """
    from placesbuild.curate.feature_search import FeatureIndex

    folder, newest = pool.workspace.path / "index", pool.newest()
    saved = sorted(folder.glob(f"copies-{finder.METHOD}-*-*.faiss"))
    fitted, held = map(int, saved[-1].stem.split("-")[2:]) if saved else (0, 0)
    index = FeatureIndex.load(saved[-1]) if saved and not fresh and held <= newest <= 2 * fitted else None
    if index is None:
        fitted, held = newest, 0
    ids = _looks(pool, held)
    if not len(ids):
        return index
    index = finder.index_features(pool, ids, index)
    path = folder / f"copies-{finder.METHOD}-{fitted:012}-{newest:012}.faiss"
    index.save(path)
    for other in set(folder.glob("*.faiss")) - {path}:
        other.unlink()
    return index
