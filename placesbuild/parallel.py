"""The parallel map: where batches of work run."""

import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import Protocol, TypeVar

from placesbuild.errors import PlacesbuildError, UsageError

Task = TypeVar("Task")
Result = TypeVar("Result")

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
SECONDS_ON_THREADS = 1.5
_RETRIES = 2

# Decoding one huge image looks like a leak to loky, which then quietly replaces the worker.
warnings.filterwarnings("ignore", "A worker (was restarted|stopped) while some jobs")


class Backend(Protocol):
    """Somewhere to run a top-level function on plain values."""

    @property
    def workers(self) -> int: ...

    def submit(self, function: Callable[[Task], Result], task: Task) -> Future[Result]: ...


class Cluster(Backend, Protocol):
    """Other machines, which take the place of this one's processes."""

    def for_networks(self) -> Backend:
        """Its GPUs, where it has any."""

    def residents(self, make: Callable[[], Callable[[Task], Result]]) -> list[Callable[[Task], Future[Result]]]:
        """One object on each machine, which keeps its state between calls and is made anew if it dies."""


_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


def current_cluster() -> Cluster | None:
    return _cluster.get()


@contextmanager
def using(cluster: Cluster) -> Iterator[None]:
    token = _cluster.set(cluster)
    try:
        yield
    finally:
        _cluster.reset(token)


@dataclass(frozen=True)
class _Pool:
    executor: Executor
    workers: int

    def submit(self, function: Callable[[Task], Result], task: Task) -> Future[Result]:
        return self.executor.submit(function, task)


def core_count() -> int:
    """The cores that this process may use, or PLACESBUILD_WORKERS."""
    from loky import cpu_count

    chosen = os.environ.get("PLACESBUILD_WORKERS", "")
    if chosen and not (chosen.isdecimal() and int(chosen) > 0):
        raise UsageError(f"PLACESBUILD_WORKERS must be a whole number above 0, not '{chosen}'.")
    return int(chosen or cpu_count())


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def processes() -> Backend:
    """For work that holds the interpreter lock. Unlike multiprocessing, loky needs no `__main__` guard."""
    if cluster := _cluster.get():
        return cluster
    from loky import get_reusable_executor

    executor = get_reusable_executor(
        core_count(), timeout=60, initializer=_follow, initargs=(os.getpid(),), env=ONE_THREAD
    )
    return _Pool(executor, core_count())


def threads() -> Backend:
    """For work inside libraries that release the interpreter lock."""
    return _Pool(ThreadPoolExecutor(core_count()), core_count())


def networks() -> Backend:
    """For work that loads a network, when there is a cluster to send it to."""
    cluster = _cluster.get()
    assert cluster
    return cluster.for_networks()


BACKENDS: dict[str, Callable[[], Backend]] = {"processes": processes, "threads": threads, "networks": networks}


def parallel_map(
    function: Callable[[Task], Result], tasks: Iterable[Task], backend: str = "processes"
) -> Iterator[Result]:
    """Yield results in order, reading only a few tasks ahead. Make each task a batch.

    A task whose worker dies is run again, so it must be safe to repeat.
    """
    # Starting processes would take longer than a short job, so a job begins on threads.
    on_probation, started = backend == "processes" and not _cluster.get(), time.monotonic()
    pool = BACKENDS["threads" if on_probation else backend]()
    running: deque[tuple[Task, Future[Result]]] = deque()

    def submit(task: Task) -> Future[Result]:
        nonlocal pool
        try:
            return pool.submit(function, task)
        except BrokenExecutor:
            pool = BACKENDS[backend]()
            return pool.submit(function, task)

    def next_result() -> Result:
        task, future = running.popleft()
        for _ in range(_RETRIES):
            with suppress(BrokenExecutor):
                return future.result()
            future = submit(task)
        return future.result()

    try:
        for task in tasks:
            if on_probation and time.monotonic() - started > SECONDS_ON_THREADS:
                on_probation, pool = False, BACKENDS[backend]()
            running.append((task, submit(task)))
            if len(running) > 3 * pool.workers:
                yield next_result()
        while running:
            yield next_result()
    except BrokenExecutor:
        raise PlacesbuildError(
            "A worker process died three times over one batch, perhaps for lack of memory."
        ) from None
    finally:
        for _, future in running:
            future.cancel()


def batches(items: Iterable[Task], size: int) -> Iterator[list[Task]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
