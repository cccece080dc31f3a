"""The commands that read a whole catalogue, on synthetic ones of rising size in 476 categories."""

import argparse
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from harness import PLACESBUILD, hardware, timed
from synthetic_catalogue import fill

from placesbuild.workspace.catalogue import open_workspace

_CATEGORIES = 476


def seconds_to_first_row(workspace: Path) -> float:
    start = time.perf_counter()
    with subprocess.Popen([*PLACESBUILD, "list", workspace], stdout=subprocess.PIPE) as process:
        process.stdout.read(1000)
        seconds = time.perf_counter() - start
        process.terminate()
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
        with subprocess.Popen([*PLACESBUILD, "crawl", workspace, *options], stderr=subprocess.DEVNULL) as process:
            listener.settimeout(120)
            with listener.accept()[0] as connection:
                assert b"/robots.txt" in connection.recv(1000)
            seconds = time.perf_counter() - start
            process.send_signal(signal.SIGINT)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, nargs="+", default=[100_000, 1_000_000, 10_000_000])
    parser.add_argument("--scratch", type=Path)
    options = parser.parse_args()
    print(hardware())
    for images in options.images:
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            pool = Path(folder, "pool")
            fill(pool, images, _CATEGORIES)
            print(f"{images:,} images: a catalogue of {(pool / 'catalogue.sqlite').stat().st_size / 1e6:,.0f} MB")
            print(f"  status: {timed([*PLACESBUILD, 'status', pool])}")
            print(f"  list, first row: {seconds_to_first_row(pool):.2f} s", flush=True)
            print(f"  list, all: {timed([*PLACESBUILD, 'list', pool])}", flush=True)
            print(
                f"  split --dry-run: {timed([*PLACESBUILD, 'split', pool, f'{folder}/out', '--dry-run'])}", flush=True
            )
            with open_workspace(pool, "write") as opened:
                opened.remember("searched:hashes", images - images // 100)
            print(f"  dedupe --hash-only, 1% new: {timed([*PLACESBUILD, 'dedupe', pool, '--hash-only'])}", flush=True)
            print(f"  resumed crawl, first request: {seconds_to_first_request(pool, images // 10):.2f} s", flush=True)


if __name__ == "__main__":
    main()
