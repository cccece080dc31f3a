"""`dedupe`: find the copies in a workspace, and keep other datasets' photographs out of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from placesbuild.curate.pool_search import find_in_pool, search_features, search_hashes
from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.workspace.catalogue import Workspace, open_workspace
from placesbuild.workspace.copies import Pool
from placesbuild.workspace.summary import Status, summarise
from placesbuild.workspace.verdicts import settle


@dataclass(frozen=True)
class DedupeResult:
    dropped: int
    """How many fewer images are kept than before."""
    against: list[str]
    """Every dataset that the workspace is kept apart from."""
    status: Status


def dedupe(
    workspace: Path | str,
    *,
    against: Sequence[Path | str] = (),
    hash_only: bool = False,
    forget_against: bool = False,
) -> DedupeResult:
    """Search for copies of the images that are new since the last search.

    The workspace remembers the datasets in `against`, and checks later images against them too, until
    `forget_against`. `hash_only` needs no model, and misses most crops, borders and mirrors.
    """
    from placesbuild.formats.readers import open_datasets

    named = [dataset.path for dataset in open_datasets(against)]
    if Path(workspace).resolve() in named:
        raise UsageError("--against names the workspace itself, which would leave nothing.")
    with open_workspace(workspace, "write") as opened:
        before, pool = summarise(opened).funnel.kept, Pool(opened)
        with opened.transaction():
            if forget_against:
                pool.forget_excluded()
            pool.remember_excluded(dict.fromkeys([*pool.excluded_datasets(), *map(str, named)]))
            for path in named:
                # The dataset may have changed since it was last named.
                opened.remember(_against_mark(str(path), hash_only), 0)
        find_new_copies(opened, hash_only=hash_only)
        status = summarise(opened)
        return DedupeResult(before - status.funnel.kept, pool.excluded_datasets(), status)


def find_hash_copies(workspace: Workspace) -> None:
    """The tier that `crawl` and `add` run as they go. It ends with the verdicts settled."""
    _if_behind(workspace, "searched:hashes", lambda searched: search_hashes(Pool(workspace), searched))
    settle(workspace)


def find_new_copies(workspace: Workspace, *, hash_only: bool = False) -> None:
    """Do all outstanding duplicate work, and settle the verdicts."""
    find_hash_copies(workspace)
    if not hash_only:
        _if_behind(workspace, "searched:features", lambda searched: search_features(Pool(workspace), searched))
    for path in Pool(workspace).excluded_datasets():
        _if_behind(workspace, _against_mark(path, hash_only), lambda _, path=path: _exclude(workspace, path, hash_only))  # type: ignore[misc]
    settle(workspace)


def _against_mark(path: str, hash_only: bool) -> str:
    return f"searched:against:{'hashes' if hash_only else 'features'}:{path!a}"


def _if_behind(workspace: Workspace, mark: str, search: Callable[[int], None]) -> None:
    """A mark holds the newest image that a search has covered. It moves only when the search is whole."""
    searched, newest = workspace.setting(mark, 0), Pool(workspace).newest()
    if searched < newest:
        search(searched)
        workspace.remember(mark, newest)


def _exclude(workspace: Workspace, path: str, hash_only: bool) -> None:
    from placesbuild.formats.photos import list_photos
    from placesbuild.formats.readers import open_dataset
    from placesbuild.formats.survey import survey

    if not Path(path).exists():
        raise PlacesbuildError(
            f"New images must be checked against {path}, which is gone; "
            "run `dedupe --forget-against`, with `--against` for the datasets that still matter."
        )
    dataset, pool = open_dataset(path), Pool(workspace)
    pool.exclude(find_in_pool(pool, survey(list_photos(dataset.samples())).photos, hash_only=hash_only), dataset.name)
