"""Transfers on a cluster's machines. The manners stay with the one downloader, so they hold across all of them."""

import time
import zlib
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Generic

from placesbuild.parallel import Cluster
from placesbuild.web.transfers import CONNECTION_FAILED, Reply, Request, Tag, Transfers, TransferSettings

Started = list[tuple[int, Request]]

_TRANSFERS_PER_MACHINE = 256
_EXCHANGE_SECONDS = 0.02


class _Station:
    """One machine's transfers, which go on for a moment each time the driver calls."""

    def __init__(self, settings: TransferSettings) -> None:
        self._transfers = Transfers[int](settings)

    def __call__(self, started: Started) -> list[Reply[int]]:
        for number, request in started:
            self._transfers.start(number, request)
        ended: list[Reply[int]] = []
        until = time.monotonic() + _EXCHANGE_SECONDS
        while self._transfers and (left := until - time.monotonic()) > 0:
            ended += self._transfers.poll(left)
        return ended


@dataclass
class _Link(Generic[Tag]):
    call: Callable[[Started], Future[list[Reply[int]]]]
    unsent: Started = field(default_factory=list)
    running: dict[int, tuple[Tag, Request]] = field(default_factory=dict)
    exchange: Future[list[Reply[int]]] | None = None


class RemoteTransfers(Generic[Tag]):
    def __init__(self, settings: TransferSettings, cluster: Cluster) -> None:
        self._links = [_Link[Tag](call) for call in cluster.residents(partial(_Station, settings))]
        self._numbers = count()
        self.capacity = _TRANSFERS_PER_MACHINE * len(self._links)

    def __len__(self) -> int:
        return sum(len(link.running) for link in self._links)

    def start(self, tag: Tag, request: Request) -> None:
        # A host always meets the same machine, so that connections kept alive count toward its limit too.
        link, number = self._links[zlib.crc32(request.target.host.encode()) % len(self._links)], next(self._numbers)
        link.unsent.append((number, request))
        link.running[number] = tag, request

    def poll(self, seconds: float) -> list[Reply[Tag]]:
        for link in self._links:
            if link.running and not link.exchange:
                link.exchange, link.unsent = link.call(link.unsent), []
        if exchanges := [link.exchange for link in self._links if link.exchange]:
            wait(exchanges, seconds, FIRST_COMPLETED)
        else:
            time.sleep(seconds)
        return [reply for link in self._links for reply in self._take(link)]

    def close(self) -> None:
        self._links.clear()  # Ray ends an actor when its last handle goes.

    def _take(self, link: _Link[Tag]) -> list[Reply[Tag]]:
        if not (link.exchange and link.exchange.done()):
            return []
        exchange, link.exchange = link.exchange, None
        try:
            known = (reply for reply in exchange.result() if reply.tag in link.running)
            return [replace(reply, tag=link.running.pop(reply.tag)[0]) for reply in known]  # type: ignore[arg-type,misc]
        except BrokenExecutor:
            lost, link.running, link.unsent = link.running.values(), {}, []
            return [Reply(tag, request, fault=CONNECTION_FAILED) for tag, request in lost]
