"""Time each command as a whole process, through the command line and through the library, beside its peer.

Up to 5,000 images, every command starts with an empty cache, as its peer does. Above that the commands share one cache,
as one user's would, and only those that the cache does not help are timed beside a peer. The networks are small ones,
so that the times show this program and not the network.
"""

import argparse
import os
import re
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import crawl
from harness import PLACESBUILD, Timing, hardware, timed
from mosaics import mixed_mosaics
from servers import nginx

_LARGEST_UNCACHED = 5000
_MODEL = "mobilenetv3_small_100.lamb_in1k"
_BUILD = f"""add = ["other"]
compare_with = ["other"]
screen = {{ model = "{_MODEL}", teacher = "none" }}
diversity = {{ models = ["{_MODEL}"] }}
cross_eval = {{ model = "{_MODEL}" }}
train = {{ recipe = "small-cnn", epochs = 1 }}
"""


class Command(NamedTuple):
    arguments: str
    call: str
    """The same job through the library."""
    peer: str = ""
    """A job of peers.py, with its arguments."""
    helped_by_cache: bool = True


COMMANDS = [
    Command(
        "crawl web --urls urls.txt --allow-private-hosts",
        "crawl('web', CrawlSettings(urls='urls.txt', allow_private_hosts=True))",
        "img2dataset",
        False,
    ),
    Command("add pool photos", "add('pool', 'photos')", "imagehash photos", False),
    Command("status pool", "status('pool')"),
    Command("list pool", "all(list_candidates('pool'))"),
    Command("check pool", "check('pool')", "checksums pool/images", False),
    Command("dedupe pool", "dedupe('pool')", f"imagededup photos {_MODEL}"),
    Command(
        "split pool release --resize 256",
        "split('pool', 'release', SplitSettings(resize=256))",
        "pillow pool/images scrap 256 90",
        False,
    ),
    Command("audit photos --hash-only", "audit(['photos'], hash_only=True)", "cleanvision photos"),
    Command("audit photos", "audit(['photos'])", "cleanvision photos"),
    Command(
        f"measure-diversity pool other --model {_MODEL}", f"measure_diversity(['pool', 'other'], models=['{_MODEL}'])"
    ),
    Command(f"screen pool --model {_MODEL} --teacher none", f"screen('pool', ScreenSettings('{_MODEL}', 'none'))"),
    Command(
        f"cross-eval photos other --model {_MODEL}",
        f"cross_eval(['photos', 'other'], model='{_MODEL}')",
        f"linear_svc {_MODEL} photos other",
    ),
    Command(f"probe photos --model {_MODEL}", f"probe(['photos'], models=['{_MODEL}'])", f"linear_svc {_MODEL} photos"),
    Command(
        "train release --out run --recipe small-cnn --epochs 3",
        "train('release', 'run', recipe='small-cnn', epochs=3)",
        "torchvision release 3",
        False,
    ),
    Command("evaluate run release", "evaluate('run', 'release')"),
    Command(f"predict {_MODEL} other", f"predict('{_MODEL}', ['other'])", f"features {_MODEL} other", False),
    Command("visualize run release", "visualize('run', ['release'])"),
    Command("build build.toml", "build('build.toml')"),
]


def lay_out(folder: Path, files: list[Path], other: int, port: int) -> None:
    """The first so many files are the dataset `other`, and the rest are `photos`."""
    for number, file in enumerate(files):
        link = folder / ("other" if number < other else "photos") / file.parent.name / file.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(file)
    urls = (f"http://127.0.0.1:{port}/{file.parent.name}/{file.name}\n" for file in files[other:])
    (folder / "urls.txt").write_text("".join(urls))
    (folder / "build.toml").write_text(_BUILD)


def time_ours(command: Command, folder: Path, library: bool) -> Timing:
    names = set(re.findall(r"(\w+)\(", command.call)) - {"all"}
    script = f"from placesbuild import {', '.join(names)}; {command.call}"
    words = [sys.executable, "-c", script] if library else [*PLACESBUILD, *shlex.split(command.arguments)]
    return timed(words, cwd=folder, env=os.environ | {"PLACESBUILD_CACHE": str(folder / "cache")})


def time_peer(command: Command, folder: Path, options: argparse.Namespace) -> Timing | None:
    if command.peer == "img2dataset":
        return options.img2dataset and crawl.theirs(options.img2dataset, folder / "urls.txt", folder / "scrap", 8)[0]
    script = Path(__file__).with_name("peers.py").absolute()
    return options.peer_python and timed([options.peer_python, script, *command.peer.split()], cwd=folder)


def run_all(folder: Path, small: bool, way: str, options: argparse.Namespace) -> dict[str, str]:
    cells = {}
    for command in COMMANDS:
        name = command.arguments.split()[0]
        if options.only and name not in options.only:
            continue
        name += " --hash-only" * command.arguments.endswith("--hash-only")
        for leftover in ("web", "scrap", *(["cache"] if small else [])):
            shutil.rmtree(folder / leftover, ignore_errors=True)
        os.sync()
        ours = time_ours(command, folder, way == "library")
        cells[name] = str(ours)
        if way == "command" and command.peer and (small or not command.helped_by_cache):
            os.sync()
            if peer := time_peer(command, folder, options):
                cells[name] += f"; {command.peer.split()[0]}: {peer} ({peer.seconds / ours.seconds:.1f}×)"
        print(f"  {name}: {cells[name]}", file=sys.stderr, flush=True)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--images", type=int, nargs="+", default=[1000, 100_000], help="in the dataset `photos`")
    parser.add_argument("--way", choices=("command", "library"), action="append")
    parser.add_argument("--only", nargs="+", metavar="COMMAND", help="most need add, and some split and train")
    parser.add_argument("--img2dataset", metavar="PROGRAM", help="from an environment of its own")
    parser.add_argument("--peer-python", help="of an environment with the libraries of peers.py")
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "placesbuild-benchmarks"))
    options = parser.parse_args()
    print(hardware())
    columns, root = {}, options.scratch / "mixed"
    for images in options.images:
        small = images <= _LARGEST_UNCACHED
        files = mixed_mosaics(options.photographs, root, images + (200 if small else 2000))
        print(
            f"{images:,} images of {sum(file.stat().st_size for file in files) / len(files) / 1000:.0f} kB", flush=True
        )
        for way in options.way or ("command", "library"):
            with nginx(root) as port, tempfile.TemporaryDirectory(dir=options.scratch) as folder:
                lay_out(Path(folder), files, len(files) - images, port)
                columns[f"{images:,}, {way}"] = run_all(Path(folder), small, way, options)
    print("command", *columns, sep=" | ")
    for name in next(iter(columns.values())):
        print(name, *(column[name] for column in columns.values()), sep=" | ")


if __name__ == "__main__":
    main()
