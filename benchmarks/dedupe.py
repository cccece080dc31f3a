"""The speed of `add` beside a two-process imagehash loop, and of the full `dedupe`, as whole processes."""

import argparse
import json
import os
import tempfile
from pathlib import Path
from random import Random

from edits import EDITS
from harness import PLACESBUILD, hardware, timed
from mosaics import mosaics
from PIL import Image

_COPIED_SHARE = 0.05


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--as-they-are", action="store_true", help="use the photographs' own dataset, not mosaics")
    parser.add_argument("--peer-python", help="of an environment with imagehash")
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir(), "placesbuild-benchmarks"))
    options = parser.parse_args()
    print(hardware())
    options.scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        dataset = options.photographs if options.as_they_are else Path(folder, "photos")
        if not options.as_they_are:
            copies, chance = round(_COPIED_SHARE * options.images), Random(0)
            for number, file in enumerate(
                mosaics(options.photographs, options.scratch / "mosaics-500", options.images - copies)
            ):
                (dataset / file.parent.name).mkdir(parents=True, exist_ok=True)
                (dataset / file.parent.name / file.name).hardlink_to(file)
                if number < copies:
                    edited = chance.choice(list(EDITS.values()))(Image.open(file), chance)
                    edited.save(dataset / file.parent.name / f"copy-{file.name}", quality=80)
        environment = {"env": os.environ | {"PLACESBUILD_CACHE": f"{folder}/cache"}}
        os.sync()
        added = timed([*PLACESBUILD, "add", f"{folder}/pool", dataset, "--min-size", 100, "--json"], **environment)
        count = json.loads(added.output)["files"]
        print(f"add: {added}, {count / added.seconds:,.0f} images a second")
        if options.peer_python:
            peer = timed([options.peer_python, Path(__file__).with_name("peers.py"), "imagehash", dataset])
            print(f"imagehash loop: {peer}; {peer.seconds / added.seconds:.2f}× our time")
        deduped = timed([*PLACESBUILD, "dedupe", f"{folder}/pool", "--json"], **environment)
        found = json.loads(deduped.output)["status"]["funnel"]["copies"]
        print(f"dedupe: {deduped}, {count / deduped.seconds:,.0f} images a second, {found:,} copies")


if __name__ == "__main__":
    main()
