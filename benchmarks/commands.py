"""Time each command as a whole process, through the command line and through the library, on inputs of each size.

Each way starts with an empty cache, and its commands then share it, as one user's would. The networks are small ones,
so that the times show this program and not the network. Peers are timed by the other scripts in this folder.
"""

import argparse
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from harness import PLACESBUILD, Timing, hardware, timed
from mosaics import mosaics
from servers import nginx

_MODEL = "mobilenetv3_small_100.lamb_in1k"
_BUILD = f"""add = ["other"]
compare_with = ["release/test"]
screen = {{ model = "{_MODEL}", teacher = "none" }}
diversity = {{ models = ["{_MODEL}"] }}
cross_eval = {{ model = "{_MODEL}" }}
train = {{ recipe = "small-cnn", epochs = 1 }}
"""
# Each command's arguments, and the same job as a call.
COMMANDS = {
    "crawl web --urls urls.txt --allow-private-hosts": (
        "crawl('web', CrawlSettings(urls='urls.txt', allow_private_hosts=True))"
    ),
    "add pool photos": "add('pool', 'photos')",
    "status pool": "status('pool')",
    "list pool": "all(list_candidates('pool'))",
    "check pool": "check('pool')",
    "dedupe pool": "dedupe('pool')",
    "split pool release --resize 256": "split('pool', 'release', SplitSettings(resize=256))",
    "audit photos": "audit(['photos'])",
    f"measure-diversity pool other --model {_MODEL}": f"measure_diversity(['pool', 'other'], models=['{_MODEL}'])",
    f"screen pool --model {_MODEL} --teacher none": f"screen('pool', ScreenSettings('{_MODEL}', 'none'))",
    f"cross-eval photos other --model {_MODEL}": f"cross_eval(['photos', 'other'], model='{_MODEL}')",
    f"probe photos --model {_MODEL}": f"probe(['photos'], models=['{_MODEL}'])",
    "train release --out run --recipe small-cnn --epochs 1": "train('release', 'run', recipe='small-cnn', epochs=1)",
    "evaluate run release": "evaluate('run', 'release')",
    "predict run release/val": "predict('run', ['release/val'])",
    "visualize run release": "visualize('run', ['release'])",
    "build build.toml": "build('build.toml')",
    "demo": "demo()",
}


def run_all(folder: Path, files: list[Path], port: int, library: bool, only: list[str] | None) -> dict[str, Timing]:
    """A tenth of the files, at most 2,000, make the dataset that the rest are compared with."""
    other = min(2000, len(files) // 10)
    for number, file in enumerate(files):
        link = folder / ("other" if number < other else "photos") / file.parent.name / file.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(file)
    urls = (f"http://127.0.0.1:{port}/{file.parent.name}/{file.name}\n" for file in files[other:])
    (folder / "urls.txt").write_text("".join(urls))
    (folder / "build.toml").write_text(_BUILD)
    timings = {}
    for arguments, call in COMMANDS.items():
        name = arguments.split()[0]
        if not only or name in only:
            names = set(re.findall(r"(\w+)\(", call)) - {"all"}
            script = f"from placesbuild import {', '.join(names)}; {call}"
            command = [sys.executable, "-c", script] if library else [*PLACESBUILD, *shlex.split(arguments)]
            timings[name] = timed(command, cwd=folder, env=os.environ | {"PLACESBUILD_CACHE": str(folder / "cache")})
            print(f"  {name}: {timings[name]}", file=sys.stderr, flush=True)
            shutil.rmtree(folder / "web", ignore_errors=True)
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--images", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--way", choices=("command", "library"), action="append")
    parser.add_argument(
        "--only", nargs="+", metavar="COMMAND", help="later commands need add, and some split and train"
    )
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "placesbuild-benchmarks"))
    options = parser.parse_args()
    print(hardware())
    columns, root = {}, options.scratch / "mosaics-500"
    for images in options.images:
        files = mosaics(options.photographs, root, images)
        for way in options.way or ("command", "library"):
            with nginx(root) as port, tempfile.TemporaryDirectory(dir=options.scratch) as folder:
                columns[f"{images:,}, {way}"] = run_all(Path(folder), files, port, way == "library", options.only)
    print("command", *columns, sep=" | ")
    for name in next(iter(columns.values())):
        print(name, *(column[name] for column in columns.values()), sep=" | ")


if __name__ == "__main__":
    main()
