"""Groups of copies among photos that are in no workspace."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from placesbuild.curate import finder
from placesbuild.curate.finder import Ids
from placesbuild.curate.hash_search import Hashes
from placesbuild.formats.photos import Photos
from placesbuild.imaging.refs import Picture
from placesbuild.workspace.cache import open_shelf
from placesbuild.workspace.rules import quality
from placesbuild.workspace.verdicts import components


class Loose:
    """A collection outside any catalogue. A photo's id is its position."""

    def __init__(self, members: Photos) -> None:
        self.members = members
        self.links: dict[int, set[int]] = defaultdict(set)

    def comparable(self) -> tuple[Ids, Hashes]:
        """The ids and hashes of those that have pixels worth comparing."""
        ids = np.flatnonzero(~self.members.blank & (self.members.shorter_sides >= finder.SMALLEST_SIDE))
        return ids, self.members[ids].hashes

    def read_features(self, ids: Ids) -> None:
        """All at once, so that the images are read in their datasets' order."""
        # Imported here so that a crawl's main process never loads the decoder.
        from placesbuild.learn.copy_features import CopyFeatures
        from placesbuild.learn.features import cache_features

        cache_features(self.members[ids], CopyFeatures())

    def pictures(self, ids: Iterable[int]) -> Mapping[int, Picture]:
        return {id: self.members[id] for id in ids}

    def best_first(self, ids: Iterable[int]) -> list[int]:
        return sorted(ids, key=lambda id: quality(self.members[id].measurement))

    def matches(self, ids: Iterable[int]) -> Mapping[int, set[int]]:
        return self.links

    def record(self, copies: Sequence[tuple[int, int, float]]) -> None:
        for first, second, _ in copies:
            self.links[first].add(second)
            self.links[second].add(first)


def group_copies(photos: Photos, *, hash_only: bool = False) -> Ids:
    """For each photo, the position of the best copy in its group: its own, if it has no copy."""
    contents, first, content = np.unique(photos.fingerprints, return_index=True, return_inverse=True)
    key = hashlib.sha256(contents.data).digest()
    with open_shelf("groups", f"{finder.METHOD} {hash_only} by fingerprint") as shelf:
        if known := shelf.get([key]):
            followers = np.frombuffer(known[key], np.int64).reshape(-1, 2)
        else:
            followers = _followers(Loose(photos[first]), hash_only)
            shelf.put([(key, followers.tobytes())])
    first[followers[:, 0]] = first[followers[:, 1]]
    return first[content]


def _followers(loose: Loose, hash_only: bool) -> Ids:
    """Two columns: each photo that has a copy, and the best of its group."""
    ids, hashes = loose.comparable()
    finder.confirm(loose, finder.propose_by_hash(ids, hashes, len(ids)))
    # One picture stands for those that hashes have tied to it.
    outranked = [id for id, copies in loose.links.items() if loose.best_first([id, *copies])[0] != id]
    ids = ids[~np.isin(ids, outranked)]
    if not hash_only and len(ids) > 1:
        loose.read_features(ids)
        finder.confirm(loose, finder.propose_by_features(loose, ids, finder.index_features(loose, ids)))
    ranked = map(loose.best_first, components(list(loose.links), loose.links))
    return np.fromiter(((id, group[0]) for group in ranked for id in group), np.dtype((np.int64, 2)))
