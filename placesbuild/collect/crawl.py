"""`crawl`: search or read a list, download, and drop what is small or a copy."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from placesbuild.collect.fetching import Fetcher
from placesbuild.collect.settings import CrawlSettings
from placesbuild.collect.url_queue import UrlQueue
from placesbuild.curate.dedupe import find_hash_copies
from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.imaging.measurement import DEFAULT_MIN_SIZE
from placesbuild.progress import progress
from placesbuild.web.transfers import PRIVATE_ADDRESS
from placesbuild.workspace import frontier, pool
from placesbuild.workspace.catalogue import Workspace, is_workspace, open_workspace
from placesbuild.workspace.summary import Status, summarise

if TYPE_CHECKING:
    from placesbuild.collect.searching import Search, Searcher

# The next round goes ahead when this much of one has been spent only waiting for paused hosts.
_ROUND_PATIENCE = 30.0  # seconds
# At the end, a pause is waited out if it is short, or if many URLs hang on it; else they stay pending.
_SHORT_PAUSE = 60.0
_PATIENCE_PER_URL = 5.0
_LONGEST_PAUSE = 2 * 3600.0
# Searching stops after this many downloads in a row without an image, rather than spend the whole quota.
_FRUITLESS_DOWNLOADS = 500
_TURN_SECONDS = 0.1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CrawlResult:
    calls: dict[str, int]
    """Search calls in this run, by source."""
    stored: int
    """URLs that gave an image in this run."""
    stopped_sources: dict[str, str]
    """With the reason. The next run tries them again."""
    postponed: int
    """URLs left pending because their host asked for a long pause."""
    status: Status


def crawl(workspace: Path | str, settings: CrawlSettings) -> CrawlResult:
    """Fill a workspace, which is made if it is new. Calling it again goes on where it stopped.

    Raises PlacesbuildError if nothing usable came; what was learned is stored all the same.
    """
    min_size = _remembered_min_size(workspace) if settings.min_size is None else settings.min_size
    search, urls = (
        (None, UrlQueue(settings)) if settings.urls else (_check_search(replace(settings, min_size=min_size)), None)
    )
    with open_workspace(workspace, "create") as opened, ExitStack() as stack:
        if settings.store_size and settings.store_size < min_size:
            raise UsageError(f"--store-size {settings.store_size} is below the minimum size, {min_size}.")
        pool.set_min_size(opened, settings.min_size)
        number = frontier.begin_crawl(opened)
        if settings.retry_failed:
            frontier.requeue(opened, "failed")
        if settings.allow_private_hosts:
            frontier.requeue(opened, "rejected", PRIVATE_ADDRESS)
        fetcher = stack.enter_context(closing(Fetcher(opened, settings, number)))
        searcher = None
        if search:
            from placesbuild.collect.searching import Searcher

            searcher = stack.enter_context(closing(Searcher(opened, search)))
            _search_and_download(opened, searcher, fetcher, number)
        elif urls:
            _enter_and_download(opened, urls, fetcher, number)
        result = CrawlResult(
            calls=dict(searcher.calls) if searcher else {},
            stored=fetcher.outcomes[""],
            stopped_sources=searcher.stopped if searcher else {},
            postponed=frontier.count_due(opened, number),
            status=summarise(opened),
        )
        _require_something(result, searcher)
        for reason in dict.fromkeys(result.stopped_sources.values()):
            log.warning("%s The same command will try that source again.", reason)
        if result.postponed:
            log.warning("%d URLs wait for hosts that asked for a long pause; run this again later.", result.postponed)
        return result


def _remembered_min_size(workspace: Path | str) -> int:
    if not is_workspace(Path(workspace)):
        return DEFAULT_MIN_SIZE
    with open_workspace(workspace) as opened:
        return opened.min_size


def _check_search(settings: CrawlSettings) -> "Search":
    # Imported here because a crawl from a list has no use for the search services' client.
    from placesbuild.collect.searching import prepare_search

    search = prepare_search(settings)
    for source in search.sources.values():
        source.require_access()
    return search


def _enter_and_download(workspace: Workspace, urls: UrlQueue, fetcher: Fetcher, number: int) -> None:
    with progress("Downloading", frontier.count_due(workspace, number), "URLs") as bar:

        def show() -> None:
            bar.update(fetcher.outcomes.total() - bar.n)

        # Downloads get their turn while a long list is still being read.
        for queued in urls.enter(workspace):
            bar.total = (bar.total or 0) + queued
            fetcher.look_for_work()
            until = time.monotonic() + _TURN_SECONDS
            while time.monotonic() < until and fetcher.busy:
                fetcher.step()
            show()
        fetcher.look_for_work()
        _finish_downloads(workspace, fetcher, number, show)
    find_hash_copies(workspace)


def _search_and_download(workspace: Workspace, searcher: "Searcher", fetcher: Fetcher, number: int) -> None:
    """Each round makes its planned calls while it downloads what earlier rounds found."""
    with progress("Crawling", searcher.wanted, "kept") as bar:
        bar.n = bar.last_print_n = bar.initial = searcher.filled()
        shown = 0
        at_last_image: Counter[str] | None = None

        def show() -> None:
            nonlocal shown
            if shown != (news := fetcher.outcomes.total() + searcher.calls.total()):
                shown = news
                bar.set_postfix(calls=searcher.calls.total(), fetched=fetcher.outcomes.total(), refresh=False)
                bar.update(searcher.filled() - bar.n)

        while True:
            searcher.start_round()
            fetcher.look_for_work()
            waited = 0.0
            while searcher.busy or not (fetcher.idle or (waited > _ROUND_PATIENCE and not fetcher.busy)):
                before = time.monotonic()
                searcher.collect()
                fetcher.step()
                show()
                if not (searcher.busy or fetcher.busy):
                    waited += time.monotonic() - before
                    if min(fetcher.waiting().values(), default=0) > time.time() + _ROUND_PATIENCE:
                        break
            find_hash_copies(workspace)
            # The first round tries earlier runs' failures again, and says nothing of this run's prospects.
            if at_last_image is None or fetcher.outcomes[""] > at_last_image[""]:
                at_last_image = fetcher.outcomes.copy()
            elif (fruitless := fetcher.outcomes - at_last_image).total() >= _FRUITLESS_DOWNLOADS:
                searcher.give_up(f"Searching has stopped, since no download gives an image: {_causes(fruitless)}.")
                break
            if not searcher.plan():
                done = fetcher.outcomes.total()
                _finish_downloads(workspace, fetcher, number, show)
                if fetcher.outcomes.total() == done:
                    break
    searcher.reopen_fruitless()


def _finish_downloads(workspace: Workspace, fetcher: Fetcher, number: int, show: Callable[[], object]) -> None:
    """Download until nothing is left but pauses that are not worth waiting for."""
    announced = 0.0
    while not fetcher.idle:
        fetcher.step()
        show()
        if fetcher.busy or announced > time.time():
            continue
        waits = {host: moment - time.time() for host, moment in fetcher.waiting().items()}
        if waits and min(waits.values()) > _SHORT_PAUSE:
            worthwhile = [
                (wait, host)
                for host, wait in waits.items()
                if wait <= min(_LONGEST_PAUSE, _PATIENCE_PER_URL * frontier.count_due_at(workspace, number, host))
            ]
            if not worthwhile:
                return
            wait, host = min(worthwhile)
            announced = time.time() + wait
            log.info("%s asked for a pause; waiting until %s.", host, time.ctime(announced))


def _require_something(result: CrawlResult, searcher: "Searcher | None") -> None:
    """Raise the most telling cause if this run brought nothing that it should have."""
    status = result.status
    if searcher and not result.stored and not searcher.results.total():
        if searcher.stopped and not (status.funnel.kept and searcher.only_parked):
            raise PlacesbuildError(" ".join(searcher.stopped.values()))
        if searcher.calls and not searcher.filled():
            names = " and ".join(searcher.calls)
            raise PlacesbuildError(searcher.refusal or f"{names} returned no results for any query.")
    if not status.funnel.kept:
        reasons = sum(
            map(Counter, status.reasons.values()), Counter({"the host asked for a long pause": result.postponed})
        )
        raise PlacesbuildError(
            f"No image was kept: {_causes(reasons) or 'no result had a licence that was asked for'}."
        )


def _causes(reasons: Counter[str]) -> str:
    causes = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common(3))
    return f"{causes}; --allow-private-hosts permits private addresses" if PRIVATE_ADDRESS in causes else causes
