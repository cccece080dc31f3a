"""Running the parallel map's work on a Ray cluster. Its machines must see the same files at the same paths."""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from placesbuild import parallel
from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.parallel import Result, Task

# Ray runs a worker for each core, so each must keep to one.
_WORKER_ENVIRONMENT = {"PLACESBUILD_WORKERS": "1", **parallel.ONE_THREAD}
_CONNECT_SECONDS = 10


@contextmanager
def on_ray(address: str) -> Iterator[None]:
    """Within this block, downloads, decoding, features, pixel checks and exports run on the cluster.

    `address` is the head's HOST:PORT, or `auto` on one of the cluster's machines. A connection that the
    program has already made is used as it is.
    """
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise UsageError("Running on Ray needs the ray extra: `pip install '.[ray]'` in the checkout.") from None
    ours = not ray.is_initialized()
    try:
        if ours:
            _probe(address)
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR, include_dashboard=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise PlacesbuildError(f"No Ray cluster can be joined at {address}: {str(error).splitlines()[0]}") from None
    try:
        with parallel.using(_Ray()):
            yield
    finally:
        if ours:
            ray.shutdown()


def _probe(address: str) -> None:
    """Ray itself would try a dead address for minutes."""
    if address != "auto":
        head = urlsplit(address if "//" in address else f"//{address}")
        if not head.port:
            raise ValueError("an address is HOST:PORT or auto.")
        socket.create_connection((head.hostname, head.port), _CONNECT_SECONDS).close()


class _Ray:
    def __init__(self, *, gpus: bool = False) -> None:
        import ray

        available = ray.cluster_resources()
        gpus = gpus and "GPU" in available
        self.workers = max(1, int(available.get("GPU" if gpus else "CPU", 0)))
        # The parallel map retries by itself. With max_calls=0 a worker keeps its model between tasks.
        options = {"num_gpus": 1, "num_cpus": 0} if gpus else {"runtime_env": {"env_vars": _WORKER_ENVIRONMENT}}
        self._remote = ray.remote(max_retries=0, max_calls=0, **options)(_attempt)

    def submit(self, function: Callable[[Task], Result], task: Task) -> Future[Result]:
        return _future(self._remote.remote(function, task))

    def for_networks(self) -> "_Ray":
        return _Ray(gpus=True)

    def residents(self, make: Callable[[], Callable[[Task], Result]]) -> list[Callable[[Task], Future[Result]]]:
        import ray

        house: Any = ray.remote(num_cpus=0, max_restarts=-1, scheduling_strategy="SPREAD")(_Resident)
        machines = sum(node["Alive"] and "CPU" in node["Resources"] for node in ray.nodes())
        return [partial(_visit, house.remote(make)) for _ in range(max(1, machines))]


class _Resident:
    def __init__(self, make: Callable[[], Callable[[Any], Any]]) -> None:
        self._function = make()

    def call(self, task: object) -> tuple[object, Exception | None]:
        return _attempt(self._function, task)


def _visit(resident: Any, task: object) -> Future[Any]:
    return _future(resident.call.remote(task))


def _attempt(function: Callable[[Task], Result], task: Task) -> tuple[Result | None, Exception | None]:
    """An error travels as a value, since Ray would put a traceback into its message."""
    try:
        return function(task), None
    except Exception as error:
        return None, error


def _future(reference: Any) -> Future[Any]:
    from ray.exceptions import RayError, RayTaskError

    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def finish(remote: Future[tuple[object, Exception | None]]) -> None:
        try:
            result, error = remote.result()
        except RayTaskError as failure:
            result, error = None, PlacesbuildError(f"A Ray worker cannot run placesbuild: {failure.cause}")
        except RayError as death:
            result, error = None, BrokenExecutor(str(death))
        future.set_exception(error) if error else future.set_result(result)

    reference.future().add_done_callback(finish)
    return future
