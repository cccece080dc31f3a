"""The commands that read a whole catalogue, on synthetic ones of rising size in 476 categories.

There are no image files, so commands that need pixels are timed until they ask for the first.
"""

import argparse
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

from harness import PLACESBUILD, hardware, timed
from synthetic_catalogue import fill

from placesbuild.workspace.catalogue import open_workspace

_CATEGORIES = 476
_NO_PIXELS = "cannot be read now"
_MODEL = "--model mobilenetv3_small_100.lamb_in1k"
# The arguments, and the words with which the command stops for lack of files.
_COMMANDS = {
    "status pool": "",
    "list pool": "",
    "split pool out --dry-run": "",
    "dedupe pool --hash-only": "",
    "audit pool --hash-only": "",
    f"screen pool {_MODEL} --teacher none": _NO_PIXELS,
    f"measure-diversity pool other {_MODEL} --hash-only": _NO_PIXELS,
    f"cross-eval pool other {_MODEL} --hash-only": _NO_PIXELS,
    "train pool --out run --recipe small-cnn --hash-only": _NO_PIXELS,
}


def seconds_to_first_row(workspace: Path) -> float:
    start = time.perf_counter()
    with subprocess.Popen([*PLACESBUILD, "list", workspace], stdout=subprocess.PIPE) as process:
        process.stdout.read(1000)
        seconds = time.perf_counter() - start
        process.terminate()
    return seconds


def seconds_to_front_page(workspace: Path) -> float:
    """From starting `review` until it has sent the counts of its first page."""
    start = time.perf_counter()
    command = [*PLACESBUILD, "review", workspace, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        link = process.stdout.readline().split()[-1]
        urllib.request.urlopen(f"{link}api/overview", b'{"reviewer": "benchmark"}').read()
        seconds = time.perf_counter() - start
        process.terminate()
        process.communicate()
    return seconds


def seconds_to_first_request(workspace: Path, waiting: int) -> float:
    """Of a search crawl that was stopped with this many URLs in its queue."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        with open_workspace(workspace, "write") as opened, opened.transaction():
            opened.db.execute(
                """INSERT INTO origins (location, host, due)
                   SELECT 'http://' || ?1 || '/' || id, ?1, 0 FROM images LIMIT ?2""",
                (host, waiting),
            )
        names = ",".join(f"scene_{number:03}" for number in range(_CATEGORIES))
        options = ["--categories", names, "--source", f"commons=http://{host}", "--allow-private-hosts"]
        start = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*PLACESBUILD, "crawl", workspace, *options], **quiet) as process:
            listener.settimeout(120)
            with listener.accept()[0] as connection:
                assert b"/robots.txt" in connection.recv(1000)
            seconds = time.perf_counter() - start
            process.terminate()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[100_000, 1_000_000, 10_000_000])
    parser.add_argument("--only", nargs="+", metavar="COMMAND")
    parser.add_argument("--scratch", type=Path)
    options = parser.parse_args()
    print(hardware())
    for images in options.images:
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            pool = Path(folder, "pool")
            fill(pool, images, _CATEGORIES)
            print(f"{images:,} images: a catalogue of {(pool / 'catalogue.sqlite').stat().st_size / 1e6:,.0f} MB")
            fill(Path(folder, "other"), 50 * _CATEGORIES, _CATEGORIES)
            for arguments, ending in _COMMANDS.items():
                name, *words = arguments.split()
                if name == "dedupe":  # A hundredth of the images are new to it.
                    with open_workspace(pool, "write") as opened:
                        opened.remember("searched:hashes", images - images // 100)
                if name in (options.only or [name]):
                    environment = os.environ | {"PLACESBUILD_CACHE": f"{folder}/cache-{name}"}
                    timing = timed([*PLACESBUILD, name, *words], ending, cwd=folder, env=environment)
                    print(f"  {name}: {timing}", flush=True)
            print(f"  list, first row: {seconds_to_first_row(pool):.2f} s", flush=True)
            print(f"  review, first page: {seconds_to_front_page(pool):.2f} s", flush=True)
            print(f"  resumed crawl, first request: {seconds_to_first_request(pool, images // 10):.2f} s", flush=True)


if __name__ == "__main__":
    main()
