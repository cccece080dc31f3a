"""What the benchmarks share: finding photographs and timing whole processes."""

import platform
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

PLACESBUILD = [sys.executable, "-m", "placesbuild"]
_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp"}


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of all processes together, by proportional set size, so that shared libraries count once."""
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def photographs(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES)
    if not found:
        sys.exit(f"{folder} holds no photographs.")
    return found


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    names = [line.split(":")[1].strip() for line in info.open() if "model name" in line] if info.exists() else []
    return f"{psutil.cpu_count()} cores of {names[0] if names else platform.processor()}, Python {sys.version[:6]}"


def timed(command: Sequence[object], ending: str = "", **options: object) -> Timing:
    """Run a command to its end, sampling the memory of its whole process tree.

    With `ending`, the command is expected to fail with those words.
    """
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen([str(word) for word in command], stdout=output, stderr=errors, **options)
        waiter = threading.Thread(target=process.wait)
        waiter.start()
        while waiter.is_alive():
            with suppress(psutil.Error):
                root = psutil.Process(process.pid)
                memory = [member.memory_full_info() for member in (root, *root.children(recursive=True))]
                peak = max(peak, sum(getattr(used, "pss", used.rss) for used in memory))
            waiter.join(min(0.5, 0.04 + (time.perf_counter() - start) / 8))
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        said = errors.read()[-3000:]
        if bool(process.returncode) != bool(ending) or ending not in said:
            sys.exit(f"{command} ended with {process.returncode}:\n{said}")
        return Timing(seconds, peak / 1e6, output.read(2**24))
