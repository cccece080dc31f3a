"""A crawl's download side: from the catalogue's queue, through the downloader and the workers, and back."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field

from placesbuild.collect.intake import Arrival, Intake
from placesbuild.collect.settings import CrawlSettings
from placesbuild.collect.workers import Workers
from placesbuild.imaging.measurement import MAX_BYTES
from placesbuild.imaging.refs import FileRef
from placesbuild.web.downloader import Downloader, Failure
from placesbuild.web.transfers import TransferSettings
from placesbuild.workspace import frontier
from placesbuild.workspace.catalogue import Workspace
from placesbuild.workspace.frontier import Due
from placesbuild.workspace.pool import Outcome, record_outcomes
from placesbuild.workspace.verdicts import settle

# URLs are drawn from the catalogue host by host, so that a slow host with millions never starves the rest.
_OPEN_HOSTS = 2000
_DRAWN_PER_CONNECTION = 8
_WORKERS_BACKLOG = 1000
_COMMIT_OUTCOMES = 1000
_COMMIT_SECONDS = 0.5


@dataclass(slots=True)
class _Drawn:
    """One host's URLs that are out of the catalogue and not yet back in it."""

    origin_ids: set[int] = field(default_factory=set)
    downloading: int = 0
    has_more: bool = True


class Fetcher:
    def __init__(self, workspace: Workspace, settings: CrawlSettings, crawl: int) -> None:
        self.outcomes: Counter[str] = Counter()
        """This crawl's, by reason; the empty reason counts stored images."""
        self._workspace, self._crawl = workspace, crawl
        self._draw = _DRAWN_PER_CONNECTION * settings.per_host
        self._workers = Workers(Intake(workspace.store, settings.store_size))
        self._saved_pauses = frontier.pauses(workspace)
        self._downloader = Downloader(
            TransferSettings(settings.contact, settings.timeout, settings.allow_private_hosts),
            workspace.store.draft_path,
            per_host=settings.per_host,
            max_bytes=MAX_BYTES,
            pauses=self._saved_pauses,
        )
        self._hosts: dict[str, _Drawn] = {}
        self._hungry: deque[str] = deque()
        self._last_host: str | None = None
        self._out: dict[int, tuple[str, Due]] = {}
        self._uncommitted: list[Outcome] = []
        self._committed_at = time.monotonic()

    @property
    def idle(self) -> bool:
        return not self._out and not self.busy

    @property
    def busy(self) -> bool:
        """False when all that is left, if anything, waits for a host's pause or pace."""
        can_open = self._last_host is not None and len(self._hosts) < _OPEN_HOSTS
        return bool(self._downloader.busy or self._workers.backlog or self._uncommitted or self._hungry or can_open)

    def waiting(self) -> dict[str, float]:
        return self._downloader.waiting()

    def look_for_work(self) -> None:
        """Walk the catalogue's queue from its start."""
        self._last_host = ""

    def step(self) -> None:
        self._feed()
        workers = self._workers
        patience = 0.002 if workers.backlog else 0.02
        for origin_id, result in self._downloader.poll(patience, start_more=workers.backlog < _WORKERS_BACKLOG):
            host, due = self._out[origin_id]
            drawn = self._hosts[host]
            drawn.downloading -= 1
            if drawn.has_more and drawn.downloading == self._draw // 2:
                self._hungry.append(host)
            if isinstance(result, Failure):
                self._fail(origin_id, result)
            else:
                workers.add(Arrival(origin_id, FileRef(result), True, due.expected_digest))
        # A worker fails only on a file that it cannot find, which is no fault of the URL.
        self._uncommitted += (
            outcome._replace(due=self._crawl + 1) if outcome.state == "failed" else outcome
            for outcome in workers.collect()
        )
        while workers.lost:
            self._download(*self._out[workers.lost.pop()])
        while workers.fatal:
            self._fail(workers.fatal.pop(), Failure("failed", "decoder crashed", transient=True))
        drained = not (workers.backlog or self._downloader.busy)
        late = time.monotonic() - self._committed_at > _COMMIT_SECONDS
        if drained or late or len(self._uncommitted) >= _COMMIT_OUTCOMES:
            self.commit()

    def commit(self) -> None:
        outcomes, self._uncommitted = self._uncommitted, []
        pauses = dict(self._downloader.pauses.items() - self._saved_pauses.items())
        self._committed_at = time.monotonic()
        if not outcomes and not pauses:
            return
        with self._workspace.transaction():
            record_outcomes(self._workspace, outcomes)
            settle(self._workspace)
            frontier.record_pauses(self._workspace, pauses)
        self._saved_pauses |= pauses
        for outcome in outcomes:
            self.outcomes[outcome.reason] += 1
            self._workers.acquit(outcome.origin_id)
            host, _ = self._out.pop(outcome.origin_id)
            self._hosts[host].origin_ids.remove(outcome.origin_id)
            self._close_if_done(host)

    def close(self) -> None:
        self._workers.close()
        self._downloader.close()

    def _feed(self) -> None:
        # A few hosts at a time, so that running transfers are not kept waiting.
        for _ in range(50):
            if self._hungry:
                self._draw_from(self._hungry.popleft())
            elif self._last_host is not None and len(self._hosts) < _OPEN_HOSTS:
                self._last_host = frontier.next_host(self._workspace, self._crawl, self._last_host)
                if self._last_host is not None:
                    self._draw_from(self._last_host)
            else:
                return

    def _draw_from(self, host: str) -> None:
        drawn = self._hosts.setdefault(host, _Drawn())
        drawn.has_more = True
        if drawn.downloading <= self._draw // 2:
            rows = frontier.due_at(self._workspace, self._crawl, host, drawn.origin_ids, self._draw)
            drawn.has_more = len(rows) == self._draw
            for due in rows:
                drawn.origin_ids.add(due.origin_id)
                self._out[due.origin_id] = host, due
                self._download(host, due)
            self._close_if_done(host)

    def _download(self, host: str, due: Due) -> None:
        self._hosts[host].downloading += 1
        self._downloader.add(due.origin_id, due.url)

    def _close_if_done(self, host: str) -> None:
        if not self._hosts[host].origin_ids:
            del self._hosts[host]

    def _fail(self, origin_id: int, failure: Failure) -> None:
        due = self._crawl + 1 if failure.transient else None
        self._uncommitted.append(Outcome(origin_id, failure.state, failure.reason, due=due))
