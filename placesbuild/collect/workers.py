"""Handing downloads to worker processes without ever waiting for them, and outliving one that dies."""

import time
from collections import deque
from concurrent.futures import BrokenExecutor, Future

from placesbuild.collect.intake import Arrival, Intake
from placesbuild.errors import PlacesbuildError
from placesbuild.parallel import Backend, processes
from placesbuild.workspace.pool import Outcome
from placesbuild.workspace.store import Store

_BATCH = 64
# Enough to keep the workers busy while the main process commits.
_BATCHES_PER_WORKER = 6
_LONGEST_WAIT_FOR_A_BATCH = 0.02  # seconds
_DEATHS_IN_A_ROW_TO_GIVE_UP = 5


class Workers:
    def __init__(self, intake: Intake) -> None:
        self.backlog = 0
        self.lost: list[int] = []
        """Origins that a dead worker took with it, for the caller to download again."""
        self.fatal: list[int] = []
        """Origins that killed a worker when it had nothing else."""
        self._intake = intake
        self._backend = _start_workers()
        self._waiting: deque[Arrival] = deque()
        self._running: dict[Future[list[Outcome]], list[Arrival]] = {}
        self._suspects: set[int] = set()
        self._sent_at = 0.0
        self._deaths = 0

    def add(self, arrival: Arrival) -> None:
        self._waiting.append(arrival)
        self.backlog += 1

    def collect(self) -> list[Outcome]:
        outcomes = []
        for future in [future for future in self._running if future.done()]:
            arrivals = self._running.pop(future)
            self.backlog -= len(arrivals)
            try:
                outcomes += future.result()
                self._deaths = 0
            except BrokenExecutor:
                self._mourn([arrival.origin_id for arrival in arrivals])
        self._send()
        return outcomes

    def close(self) -> None:
        for future in self._running:
            future.cancel()

    def _send(self) -> None:
        while self._waiting and len(self._running) < _BATCHES_PER_WORKER * self._backend.workers:
            if self._suspects:
                # One at a time, so that a file that crashes the decoder is blamed alone.
                if self._running:
                    return
                batch = [self._waiting.popleft()]
            else:
                idle = len(self._running) < self._backend.workers
                overdue = idle and time.monotonic() - self._sent_at > _LONGEST_WAIT_FOR_A_BATCH
                if len(self._waiting) < _BATCH and not overdue:
                    return
                batch = [self._waiting.popleft() for _ in range(min(_BATCH, len(self._waiting)))]
            self._submit(batch)

    def _submit(self, batch: list[Arrival]) -> None:
        try:
            self._running[self._backend.submit(self._intake, batch)] = batch
        except BrokenExecutor:
            self._backend = _start_workers()
            self._running[self._backend.submit(self._intake, batch)] = batch
        self._sent_at = time.monotonic()

    def acquit(self, origin_id: int) -> None:
        """Called for each origin that has an outcome, whatever it is."""
        self._suspects.discard(origin_id)

    def _mourn(self, origin_ids: list[int]) -> None:
        if len(origin_ids) == 1 and origin_ids[0] in self._suspects:
            self.fatal += origin_ids
            self._deaths += 1
            if self._deaths == _DEATHS_IN_A_ROW_TO_GIVE_UP:
                raise PlacesbuildError("Worker processes keep dying, perhaps for lack of memory.")
        else:
            self._suspects.update(origin_ids)
            self.lost += origin_ids


def _start_workers() -> Backend:
    """Have the workers load the decoder now, while the main process gets their first batch ready."""
    backend = processes()
    for _ in range(backend.workers):
        backend.submit(Intake(Store("")), [])
    return backend
