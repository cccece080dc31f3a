"""Groups of copies among pictures that are in no workspace."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from placesbuild.curate import finder
from placesbuild.curate.finder import Ids
from placesbuild.curate.hash_search import Hashes
from placesbuild.imaging.refs import Picture
from placesbuild.workspace.cache import open_shelf
from placesbuild.workspace.rules import quality
from placesbuild.workspace.verdicts import components


class Loose:
    """A collection in memory, with one picture for each content, best first."""

    def __init__(self, pictures: Iterable[Picture]) -> None:
        distinct = {picture.measurement.digest: picture for picture in pictures}
        self.members = sorted(distinct.values(), key=lambda picture: quality(picture.measurement))
        self.links: dict[int, set[int]] = defaultdict(set)

    def comparable(self) -> tuple[Ids, Hashes]:
        """The ids and hashes of those that have pixels worth comparing."""
        measured = [picture.measurement for picture in self.members]
        ids = [id for id, image in enumerate(measured) if not (image.blank or image.smaller_than(finder.SMALLEST_SIDE))]
        return np.array(ids, np.int64), np.array([measured[id].phash for id in ids], np.int64).view(np.uint64)

    def pictures(self, ids: Iterable[int]) -> Mapping[int, Picture]:
        return {id: self.members[id] for id in ids}

    def best_first(self, ids: Iterable[int]) -> list[int]:
        return sorted(ids)

    def matches(self, ids: Iterable[int]) -> Mapping[int, set[int]]:
        return self.links

    def record(self, copies: Sequence[tuple[int, int, float]]) -> None:
        for first, second, _ in copies:
            self.links[first].add(second)
            self.links[second].add(first)


def group_copies(pictures: Sequence[Picture], *, hash_only: bool = False) -> Ids:
    """For each picture, the position of the best copy in its group: its own, if it has no copy."""
    loose = Loose(pictures)
    digests = [picture.measurement.digest for picture in loose.members]
    key = hashlib.sha256(b"".join(digests)).digest()
    with open_shelf("groups", f"{finder.METHOD} {hash_only}") as shelf:
        if known := shelf.get([key]):
            leaders = np.frombuffer(known[key], np.int64)
        else:
            leaders = _leaders(loose, hash_only)
            shelf.put([(key, leaders.tobytes())])
    positions = {picture.measurement.digest: position for position, picture in reversed(list(enumerate(pictures)))}
    best = {digest: positions[digests[leader]] for digest, leader in zip(digests, leaders.tolist(), strict=True)}
    return np.array([best[picture.measurement.digest] for picture in pictures], np.int64)


def _leaders(loose: Loose, hash_only: bool) -> Ids:
    ids, hashes = loose.comparable()
    finder.confirm(loose, finder.propose_by_hash(ids, hashes, len(ids)))
    # One picture stands for those that hashes have tied to it.
    ids = np.array([id for id in ids.tolist() if id <= min(loose.links.get(id, [id]))], np.int64)
    if not hash_only and len(ids) > 1:
        finder.confirm(loose, finder.propose_by_features(loose, ids, finder.index_features(loose, ids)))
    leaders = np.arange(len(loose.members))
    for group in components(list(loose.links), loose.links):
        leaders[group] = min(group)
    return leaders
