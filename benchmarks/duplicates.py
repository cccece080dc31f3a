"""Recall of edited copies among other photographs, beside imagehash, imagededup and cleanvision.

Each kind of edit is judged in a pool of its own, so that one copy cannot lead the finder to another. Real folders
hold real copies, so the unedited photographs that we join are drawn on a sheet for a person to judge.
"""

import argparse
import json
import shutil
import tempfile
from collections import defaultdict
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import fmean

from edits import EDITS
from harness import photographs, timed
from PIL import Image, ImageDraw

from placesbuild.curate.alignment import Plate
from placesbuild.curate.confirmation import score
from placesbuild.curate.grouping import group_copies
from placesbuild.formats.dataset import Sample
from placesbuild.formats.photos import list_photos
from placesbuild.formats.survey import survey
from placesbuild.imaging.refs import FileRef
from placesbuild.imaging.resize import shrink

Pairs = set[frozenset[str]]
PEERS = ("imagehash", "imagededup", "cleanvision")


def _samples(files: list[Path]) -> list[Sample]:
    return [Sample(FileRef(str(file.absolute())), file.name, "") for file in files]


def prepare(folders: list[Path], out: Path, originals: int, others: int, seed: int) -> None:
    """Write N.jpg for each photograph, and N-EDIT.jpg for each copy."""
    chance = Random(seed)
    found = survey(list_photos(_samples([file for folder in folders for file in photographs(folder)]))).photos
    usable = list(
        {photo.measurement.digest: photo for photo in found if not photo.measurement.smaller_than(200)}.values()
    )
    for number, photo in enumerate(chance.sample(usable, min(len(usable), originals + others))):
        (out / f"{number}.jpg").write_bytes(photo.ref.read())
        for name, edit in EDITS.items() if number < originals else ():
            edit(shrink(photo.ref.read(), 600), chance).save(out / f"{number}-{name}.jpg", quality=88)


def our_pairs(folder: Path, hash_only: bool) -> Pairs:
    pairs: Pairs = set()
    unedited = [file for file in sorted(folder.iterdir()) if "-" not in file.name]
    for name in EDITS:
        photos = survey(list_photos(_samples([*unedited, *sorted(folder.glob(f"*-{name}.jpg"))]))).photos
        groups = defaultdict(list)
        for photo, leader in zip(photos, group_copies(photos, hash_only=hash_only).tolist(), strict=True):
            groups[leader].append(photo.origin)
        pairs.update(frozenset(pair) for group in groups.values() for pair in combinations(group, 2))
    return pairs


def sources_joined(pairs: Pairs) -> Pairs:
    """Pairs of unedited files that were joined, directly or through their copies."""
    sources = (frozenset(f"{Path(name).stem.partition('-')[0]}.jpg" for name in pair) for pair in pairs)
    return {pair for pair in sources if len(pair) == 2}


def draw_sheet(folder: Path, pairs: Pairs, sheet: Path) -> None:
    """The weakest first."""
    plates = {name: Plate((folder / name).read_bytes()) for pair in pairs for name in pair}
    scored = sorted((score(*(plates[name] for name in sorted(pair)), 1.0), sorted(pair)) for pair in pairs)[:40]
    image = Image.new("RGB", (1680, 220 * (len(scored) // 4 + 1)), "white")
    for number, (strength, pair) in enumerate(scored):
        left, top = number % 4 * 420, number // 4 * 220
        ImageDraw.Draw(image).text((left, top + 2), f"{strength:.2f} {pair}", "black")
        for side, name in enumerate(pair):
            image.paste(shrink((folder / name).read_bytes(), 200).resize((200, 200)), (left + 204 * side, top + 16))
    image.save(sheet)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path, nargs="+")
    parser.add_argument("--originals", type=int, default=300)
    parser.add_argument("--others", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peer-python", help="of an environment with imagehash, imagededup and cleanvision")
    parser.add_argument("--sheet", type=Path, help="a PNG file to draw the joined photographs in")
    parser.add_argument("--keep", type=Path, help="a new folder for the copies that we missed")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        prepare(options.photographs, folder, options.originals, options.others, options.seed)
        found = {"placesbuild": our_pairs(folder, False), "--hash-only": our_pairs(folder, True)}
        for peer in PEERS if options.peer_python else ():
            run = timed([options.peer_python, Path(__file__).with_name("peer_duplicates.py"), peer, folder])
            found[peer] = set(map(frozenset, json.loads(run.output)))
        truth = {name: {frozenset((f"{n}.jpg", f"{n}-{name}.jpg")) for n in range(options.originals)} for name in EDITS}
        recalls = {
            name: [100 * len(wanted & pairs) / len(wanted) for pairs in found.values()]
            for name, wanted in truth.items()
        }
        recalls["mean"] = list(map(fmean, zip(*recalls.values(), strict=True)))
        print("recall in %", *found, sep=" | ")
        for name, row in recalls.items():
            print(name, *(f"{value:.1f}" for value in row), sep=" | ")
        print("pairs of source files joined", *(len(sources_joined(pairs)) for pairs in found.values()), sep=" | ")
        if options.sheet:
            draw_sheet(folder, sources_joined(found["placesbuild"]), options.sheet)
        if options.keep:
            options.keep.mkdir()
            for name in set().union(*(set().union(*truth.values()) - found["placesbuild"])):
                shutil.copy(folder / name, options.keep)


if __name__ == "__main__":
    main()
