"""Downloading images politely: a queue for each host, robots.txt, redirects and pauses."""

import heapq
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urljoin

from placesbuild.parallel import current_cluster
from placesbuild.web.addresses import BadUrl, Target, parse_url
from placesbuild.web.manners import Manners, budget_name
from placesbuild.web.opt_outs import ROBOTS_BYTES, Robots, is_placeholder_url, refusing_tag
from placesbuild.web.remote_transfers import RemoteTransfers
from placesbuild.web.retry_after import seconds_to_wait
from placesbuild.web.transfers import (
    CONNECTION_FAILED,
    PRIVATE_ADDRESS,
    TIMED_OUT,
    TOO_LARGE,
    Reply,
    Request,
    Transfers,
    TransferSettings,
    Transport,
)

_MAX_REDIRECTS = 10
_ATTEMPTS = 3  # for each URL in a run, after 429, 503 or a dropped connection
_ROBOTS_SECONDS = 24 * 3600
_ROBOTS_FAILURE_SECONDS = 120
_REMEMBERED = 5000  # sites' rules, and idle hosts' manners
_REDIRECTS = (301, 302, 303, 307, 308)
_BUSY = (429, 503)


class Failure(NamedTuple):
    state: str
    """`failed`, or `rejected` where we chose not to take it."""
    reason: str
    transient: bool = False


class Fetched(NamedTuple):
    key: int
    result: str | Failure
    """The path of the body, or why there is none."""


@dataclass(slots=True)
class _Site:
    rules: Robots | Failure | None = None
    expires: float = float("inf")
    waiting: list["_Job"] = field(default_factory=list)


@dataclass(slots=True)
class _Job:
    key: int
    target: Target
    robots_of: _Site | None = None
    """Set when the job is to fetch this site's robots.txt."""
    redirects: int = 0
    attempts: int = 0
    started: float = 0.0
    delay: float = 0.0


@dataclass(slots=True)
class _Host:
    manners: Manners
    queue: deque[_Job] = field(default_factory=deque)
    scheduled: bool = False


class Downloader:
    """Give it URLs with `add`, and call `poll` until each has come back."""

    def __init__(
        self,
        settings: TransferSettings,
        new_path: Callable[[], str],
        *,
        per_host: int,
        max_bytes: int,
        pauses: Mapping[str, float],
    ) -> None:
        self.pauses = dict(pauses)
        """Until when each host has asked us to stay away."""
        cluster = current_cluster()
        self._transfers: Transport[_Job] = RemoteTransfers(settings, cluster) if cluster else Transfers(settings)
        self._new_path = new_path
        self._per_host = per_host
        self._max_bytes = max_bytes
        self._hosts: dict[str, _Host] = {}
        self._sweep_at = _REMEMBERED
        self._sites: OrderedDict[str, _Site] = OrderedDict()
        self._agenda: list[tuple[float, str]] = []
        self._ended: list[Fetched] = []

    @property
    def busy(self) -> bool:
        """False when all that is left, if anything, waits for a host's pause or pace."""
        return bool(self._transfers or self._ended or (self._agenda and self._agenda[0][0] <= time.time()))

    def waiting(self) -> dict[str, float]:
        """When each host that has a queue may next be asked."""
        return {name: moment for moment, name in self._agenda}

    def add(self, key: int, url: str) -> None:
        try:
            self._route(_Job(key, parse_url(url)))
        except BadUrl as reason:
            self._ended.append(Fetched(key, Failure("rejected", str(reason))))

    def poll(self, seconds: float, *, start_more: bool = True) -> list[Fetched]:
        if start_more:
            self._start_due()
        for reply in self._transfers.poll(0 if self._ended else seconds):
            self._receive(reply)
        ended, self._ended = self._ended, []
        return ended

    def close(self) -> None:
        self._transfers.close()

    def _route(self, job: _Job) -> None:
        """Queue a job at its host, once that site's robots.txt allows it."""
        if job.robots_of:
            return self._enqueue(job, first=True)
        if is_placeholder_url(job.target.url):
            return self._fail(job, Failure("rejected", "placeholder"))
        site = self._site(job.target)
        if site.rules is None:
            return site.waiting.append(job)
        if isinstance(site.rules, Failure):
            return self._fail(job, site.rules)
        if not site.rules.allow(job.target.url):
            return self._fail(job, Failure("rejected", "robots.txt"))
        job.delay = site.rules.delay
        return self._enqueue(job, first=job.redirects > 0)

    def _site(self, target: Target) -> _Site:
        site = self._sites.get(target.site)
        if site is None or site.expires < time.time():
            site = self._sites[target.site] = _Site()
            self._route(_Job(0, target._replace(url=f"{target.site}/robots.txt"), robots_of=site))
            if len(self._sites) > _REMEMBERED:
                self._sites.popitem(last=False)
        self._sites.move_to_end(target.site)
        return site

    def _enqueue(self, job: _Job, *, first: bool) -> None:
        name = budget_name(job.target.host)
        if name not in self._hosts:
            self._forget_idle_hosts()
            self._hosts[name] = _Host(Manners.of(name, self._per_host))
            self._hosts[name].manners.wait_until(self.pauses.get(name, 0.0))
        queue = self._hosts[name].queue
        queue.appendleft(job) if first else queue.append(job)
        self._schedule(name)

    def _forget_idle_hosts(self) -> None:
        if len(self._hosts) >= self._sweep_at:
            now = time.time()
            self._hosts = {
                name: host
                for name, host in self._hosts.items()
                if host.queue or host.manners.active or host.manners.ready_at > now
            }
            self._sweep_at = len(self._hosts) + _REMEMBERED

    def _schedule(self, name: str) -> None:
        host = self._hosts[name]
        if host.queue and host.manners.has_room and not host.scheduled:
            host.scheduled = True
            heapq.heappush(self._agenda, (host.manners.ready_at, name))

    def _start_due(self) -> None:
        """Hosts take turns, the one that has waited longest first."""
        now = time.time()
        while self._agenda and self._agenda[0][0] <= now and len(self._transfers) < self._transfers.capacity:
            _, name = heapq.heappop(self._agenda)
            host = self._hosts[name]
            host.scheduled = False
            if host.manners.down_until > now:
                while host.queue:
                    self._fail(host.queue.popleft(), Failure("failed", "host not answering", transient=True))
            elif host.manners.ready_at <= now and host.manners.has_room:
                job = host.queue.popleft()
                job.started = now
                host.manners.active += 1
                host.manners.wait_until(now + job.delay)
                path, limit = (None, ROBOTS_BYTES) if job.robots_of else (self._new_path(), self._max_bytes)
                self._transfers.start(job, Request(job.target, path, limit, host.manners.seems_down))
            self._schedule(name)

    def _receive(self, reply: Reply[_Job]) -> None:
        job, name = reply.tag, budget_name(reply.tag.target.host)
        manners = self._hosts[name].manners
        manners.active -= 1
        if reply.status in _BUSY:
            manners.refused(job.started, time.time(), seconds_to_wait("".join(reply.header("retry-after")[:1])))
            self.pauses[name] = manners.paused_until
        elif reply.fault == TIMED_OUT:
            manners.silent(job.started, time.time())
        else:
            manners.answered(job.started, time.time(), reply.size)
        self._schedule(name)

        failure = _robots_failure(reply) if job.robots_of else _image_failure(reply)
        if failure:
            reply.discard()
        if reply.status in _REDIRECTS and reply.header("location"):
            self._follow(job, reply.header("location")[0])
        elif job.attempts + 1 < _ATTEMPTS and (reply.status in _BUSY or reply.fault == CONNECTION_FAILED):
            job.attempts += 1
            self._enqueue(job, first=bool(job.robots_of))
        elif failure:
            self._fail(job, failure)
        elif job.robots_of:
            self._learn(job.robots_of, Robots(bytes(reply.body) if reply.status < 300 else b""))
        else:
            self._ended.append(Fetched(job.key, str(reply.request.path)))

    def _follow(self, job: _Job, location: str) -> None:
        job.redirects += 1
        try:
            if job.redirects > _MAX_REDIRECTS:
                raise BadUrl("redirect loop")
            job.target = parse_url(urljoin(job.target.url, location))
        except ValueError as error:
            if job.robots_of:  # RFC 9309: a file that cannot be reached by redirects sets no rules.
                return self._learn(job.robots_of, Robots(b""))
            return self._fail(job, Failure("rejected", str(error) if isinstance(error, BadUrl) else "malformed URL"))
        return self._route(job)

    def _fail(self, job: _Job, failure: Failure) -> None:
        if job.robots_of:
            self._learn(job.robots_of, failure)
        else:
            self._ended.append(Fetched(job.key, failure))

    def _learn(self, site: _Site, rules: Robots | Failure) -> None:
        site.rules = rules
        site.expires = time.time() + (_ROBOTS_FAILURE_SECONDS if isinstance(rules, Failure) else _ROBOTS_SECONDS)
        waiting, site.waiting = site.waiting, []
        for job in waiting:
            self._route(job)


def _transport_failure(fault: str) -> Failure:
    ours = fault in (PRIVATE_ADDRESS, TOO_LARGE, "malformed URL")
    return Failure("rejected", fault) if ours else Failure("failed", fault, transient=True)


def _image_failure(reply: Reply[_Job]) -> Failure | None:
    if reply.status >= 300:
        return Failure("failed", f"HTTP {reply.status}", transient=reply.status >= 500 or reply.status in (408, 429))
    if reply.fault:
        return _transport_failure(reply.fault)
    tag = refusing_tag(reply.header("x-robots-tag"))
    return Failure("rejected", f"X-Robots-Tag: {tag}") if tag else None


def _robots_failure(reply: Reply[_Job]) -> Failure | None:
    """A site whose rules cannot be read is closed for now; a 4xx means that it has none."""
    if reply.status >= 500 or reply.status == 429:
        return Failure("failed", f"HTTP {reply.status} for robots.txt", transient=True)
    return _transport_failure(reply.fault) if reply.fault not in ("", TOO_LARGE) and reply.status < 400 else None
