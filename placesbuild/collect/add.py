"""`add`: copy a dataset's images into a workspace."""

from collections import deque
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from placesbuild.categories import describe
from placesbuild.collect.intake import Arrival, Intake
from placesbuild.collect.origins import storable
from placesbuild.curate.dedupe import find_hash_copies
from placesbuild.errors import PlacesbuildError
from placesbuild.formats.dataset import Dataset, Sample
from placesbuild.formats.readers import open_dataset
from placesbuild.imaging.refs import warn_unreadable
from placesbuild.parallel import batches, parallel_map
from placesbuild.progress import progress
from placesbuild.workspace import pool
from placesbuild.workspace.catalogue import Workspace, open_workspace
from placesbuild.workspace.summary import Status, summarise
from placesbuild.workspace.verdicts import settle

_BATCH = 128


@dataclass(frozen=True)
class AddResult:
    dataset: str
    files: int
    read: int
    """Files that were new or had changed since they were last added."""
    unreadable: dict[str, str]
    """Of those read, with the reason."""
    status: Status


def add(workspace: Path | str, dataset: Path | str, *, min_size: int | None = None) -> AddResult:
    """Copy a dataset into a workspace, which is made if it is new. Adding it again reads only what changed.

    `min_size` applies to the whole workspace, which remembers it; at first it is 200.
    """
    source = open_dataset(dataset)
    if Path(workspace).resolve().is_relative_to(source.path):
        raise PlacesbuildError(f"The workspace cannot be inside the dataset that it is given, {source.path}.")
    with open_workspace(workspace, "create") as opened:
        pool.set_min_size(opened, min_size)
        addition = pool.begin_addition(opened, storable(str(source.path)))
        files = sum(1 for _ in source.samples())
        read, unreadable = _copy(opened, source, addition, files)
        with opened.transaction():
            pool.finish_addition(opened, addition)
        find_hash_copies(opened)
        warn_unreadable(unreadable.items(), len(unreadable))
        return AddResult(source.name, files, read, unreadable, summarise(opened))


def _copy(workspace: Workspace, dataset: Dataset, addition: int, files: int) -> tuple[int, dict[str, str]]:
    category_id = cache(lambda name: pool.enter_category(workspace, describe(storable(name))))
    entered: deque[dict[int, str]] = deque()
    read, unreadable = 0, dict[str, str]()

    def enter(samples: list[Sample]) -> list[Arrival]:
        with workspace.transaction():
            origins = [pool.NewOrigin(storable(sample.origin), sample.credit) for sample in samples]
            ids = pool.enter_origins(workspace, origins)
            labels = [(id, category_id(sample.category), None) for id, sample in zip(ids, samples, strict=True)]
            pool.enter_candidates(workspace, labels, addition_id=addition)
        entered.append({id: origin.location for id, origin in zip(ids, origins, strict=True)})
        before = pool.stamps(workspace, ids)
        arrivals = (Arrival(id, sample.ref, stamp=_stamp(sample)) for id, sample in zip(ids, samples, strict=True))
        return [arrival for arrival in arrivals if not arrival.stamp or arrival.stamp != before[arrival.origin_id]]

    tasks = map(enter, batches(dataset.samples(), _BATCH))
    with progress("Adding", files) as bar:
        for outcomes in parallel_map(Intake(workspace.store), tasks):
            locations = entered.popleft()
            with workspace.transaction():
                pool.record_outcomes(workspace, outcomes)
                settle(workspace)
            read += len(outcomes)
            unreadable |= {locations[outcome.origin_id]: outcome.reason for outcome in outcomes if outcome.reason}
            bar.update(len(locations))
    return read, unreadable


def _stamp(sample: Sample) -> str | None:
    try:
        return storable(sample.ref.stamp())
    except OSError:
        return None
