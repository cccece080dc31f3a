"""Time a resized export against a Pillow open, resize and save loop in the same number of processes.

python benchmarks/export.py PHOTOGRAPHS --copies 20
"""

import argparse
import csv
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import PLACESBUILD, hardware, photographs, timed
from PIL import Image, ImageOps

from placesbuild.categories import Category
from placesbuild.imaging.measure import measure
from placesbuild.provenance import Credit
from placesbuild.workspace import pool
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.verdicts import settle

_COMPARED = 200


def fill(workspace: Path, files: list[Path], copies: int) -> None:
    """Enter each photograph several times, told apart by bytes after its end, as if none were a copy."""
    with open_workspace(workspace, "create") as opened, opened.transaction():
        pool.set_min_size(opened, 0)
        category = pool.enter_category(opened, Category("scene"))
        for file in files:
            for copy in range(copies):
                # The end marker is repeated so that the file still ends as a JPEG does.
                data = file.read_bytes() + b"%d\xff\xd9" % copy
                image = measure(data)
                opened.store.adopt(opened.store.write_draft(data), image)
                (origin,) = pool.enter_origins(opened, [pool.NewOrigin(f"{file}#{copy}", Credit())])
                pool.enter_candidates(opened, [(origin, category, None)])
                pool.record_outcomes(opened, [pool.Outcome(origin, "stored", image=image)])
        settle(opened)
        opened.remember("searched:hashes", len(files) * copies)


def psnr(original: Path, resized: Path) -> float:
    """Against a Lanczos resize of the fully decoded photograph, in decibels."""
    result = Image.open(resized).convert("RGB")
    ideal = ImageOps.exif_transpose(Image.open(original)).convert("RGB").resize(result.size, Image.Resampling.LANCZOS)
    error = np.mean((np.asarray(ideal, float) - np.asarray(result, float)) ** 2)
    return float(10 * np.log10(255**2 / max(error, 1e-6)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--limit", type=int, help="use only this many photographs")
    parser.add_argument("--copies", type=int, default=20)
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--quality", type=int, default=90)
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    side, quality, workers = arguments.side, arguments.quality, arguments.workers
    with tempfile.TemporaryDirectory() as scratch:
        workspace, ours, theirs = (Path(scratch, name) for name in ("pool", "ours", "theirs"))
        fill(workspace, photographs(arguments.photographs)[: arguments.limit], arguments.copies)
        options = ["--hash-only", "--resize", side, "--quality", quality]
        environment = {**os.environ, "PLACESBUILD_WORKERS": str(workers)}
        loop = [sys.executable, Path(__file__).with_name("peers.py"), "pillow"]
        timings = {
            "Pillow loop": timed([*loop, workspace / "images", theirs, side, quality], env=environment),
            "placesbuild split": timed([*PLACESBUILD, "split", workspace, ours, *options], env=environment),
        }
        stored = {file.stem[:16]: file for file in (workspace / "images").glob("*/*")}
        with (ours / "index.csv").open() as index:
            released = {row["id"]: ours / row["file"] for row in csv.DictReader(index)}
        outputs = ({id: theirs / f"{id}.jpg" for id in stored}, released)
        compared = sorted(released)[:_COMPARED]
        print(hardware())
        rates = []
        for (name, timing), files in zip(timings.items(), outputs, strict=True):
            rates.append(len(files) / timing.seconds)
            decibels = np.mean([psnr(stored[id], files[id]) for id in compared])
            kilobytes = np.mean([files[id].stat().st_size for id in compared]) / 1000
            print(f"{name:18} {len(files)} images, {timing}, {rates[-1]:.0f}/s, {decibels:.1f} dB, {kilobytes:.1f} kB")
        print(f"placesbuild runs at {rates[1] / rates[0]:.2f} times the loop's rate")


if __name__ == "__main__":
    main()
