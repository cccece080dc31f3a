"""The parallel map: where batches of work run."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from typing import Protocol, TypeVar

from placesbuild.errors import PlacesbuildError, UsageError

Task = TypeVar("Task")
Result = TypeVar("Result")


class Backend(Protocol):
    """Somewhere to run a top-level function on plain values."""

    @property
    def workers(self) -> int: ...

    def submit(self, function: Callable[[Task], Result], task: Task) -> Future[Result]: ...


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
    from loky import get_reusable_executor

    one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    executor = get_reusable_executor(
        core_count(), timeout=60, initializer=_follow, initargs=(os.getpid(),), env=one_thread
    )
    return _Pool(executor, core_count())


def threads() -> Backend:
    """For work inside libraries that release the interpreter lock."""
    return _Pool(ThreadPoolExecutor(core_count()), core_count())


BACKENDS: dict[str, Callable[[], Backend]] = {"processes": processes, "threads": threads}


def parallel_map(
    function: Callable[[Task], Result], tasks: Iterable[Task], backend: str = "processes"
) -> Iterator[Result]:
    """Yield results in order, reading only a few tasks ahead. Make each task a batch."""
    tasks = iter(tasks)
    first = list(islice(tasks, 3))
    if backend == "processes" and len(first) < 3:
        # Starting processes would take longer than the work.
        backend = "threads"
    pool = BACKENDS[backend]()
    running: deque[Future[Result]] = deque()
    try:
        for task in chain(first, tasks):
            running.append(pool.submit(function, task))
            if len(running) > 3 * pool.workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    except BrokenExecutor:
        raise PlacesbuildError(
            "A worker process died, perhaps for lack of memory; run the same command again to go on."
        ) from None
    finally:
        for future in running:
            future.cancel()


def batches(items: Iterable[Task], size: int) -> Iterator[list[Task]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
