"""`crawl --urls` beside img2dataset, as whole processes, from servers on loopback.

We run with default settings, and validate, hash, drop copies and catalogue. img2dataset runs in its cheapest mode that
checks images, with each of several thread counts, and its best time counts.
"""

import argparse
import json
import os
import shutil
import tempfile
from pathlib import Path
from random import Random

from harness import PLACESBUILD, Timing, hardware, timed
from mosaics import mosaics
from servers import SLOW_HOSTS, nginx, slow_hosts

_TIMEOUT = 10
# Images, their size, the server, the hosts, and img2dataset's threads in each process.
CASES = {
    "small": (15_000, (500, 375), nginx, ["127.0.0.1"], (2, 8, 32)),
    "large": (500, (3000, 2250), nginx, ["127.0.0.1"], (2, 8)),
    "slow": (15_000, (500, 375), slow_hosts, SLOW_HOSTS, (256, 512)),
}
_QUIET = {"NO_ALBUMENTATIONS_UPDATE": "1", "WANDB_MODE": "disabled"}


def ours(urls: Path, out: Path) -> tuple[Timing, int]:
    options = ["--urls", urls, "--allow-private-hosts", "--timeout", _TIMEOUT, "--json"]
    timing = timed([*PLACESBUILD, "crawl", out, *options], env=os.environ | {"PLACESBUILD_CACHE": f"{out}/.cache"})
    return timing, json.loads(timing.output)["stored"]


def theirs(program: str, urls: Path, out: Path, threads: int) -> tuple[Timing, int]:
    shard = -(-len(urls.read_text().split()) // os.cpu_count())
    options = (
        f"--resize_mode no --skip_reencode True --min_image_size 200 --output_format webdataset --timeout {_TIMEOUT}"
    )
    options += f" --processes_count {os.cpu_count()} --thread_count {threads} --number_sample_per_shard {shard}"
    timing = timed([program, "--url_list", urls, "--output_folder", out, *options.split()], env=os.environ | _QUIET)
    return timing, sum(json.loads(path.read_text())["successes"] for path in out.glob("*_stats.json"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--img2dataset", metavar="PROGRAM", help="from an environment of its own")
    parser.add_argument("--case", choices=CASES, action="append")
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "placesbuild-benchmarks"))
    options = parser.parse_args()
    print(hardware())
    for name in options.case or CASES:
        count, size, serve, hosts, thread_counts = CASES[name]
        root = options.scratch / f"mosaics-{size[0]}"
        files, chance = mosaics(options.photographs, root, count, size), Random(0)
        os.sync()
        print(f"{name}: {count:,} files of {sum(len(file.read_bytes()) for file in files) / count / 1000:.0f} kB")
        with serve(root) as port, tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            urls, out = Path(folder, "urls.txt"), Path(folder, "out")
            urls.write_text(
                "".join(f"http://{chance.choice(hosts)}:{port}/{file.relative_to(root)}\n" for file in files)
            )
            own, stored = ours(urls, out)
            print(f"  placesbuild: {own}, {stored:,} images, {stored / own.seconds:,.0f} a second", flush=True)
            for threads in thread_counts if options.img2dataset else ():
                shutil.rmtree(out)
                peer, stored = theirs(options.img2dataset, urls, out, threads)
                ratio = peer.seconds / own.seconds
                print(f"  img2dataset, {threads} threads: {peer}, {stored:,} images; {ratio:.2f}× our time", flush=True)


if __name__ == "__main__":
    main()
