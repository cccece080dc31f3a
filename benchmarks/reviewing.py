"""What review costs: a simulated reviewer's answers, and the time from a key press to the screen.

python benchmarks/reviewing.py simulate DATASET [--images N] [--wrong 0.3 0.6] [--seeds 10 11 12]
python benchmarks/reviewing.py latency FOLDER [--images 100000]
"""

import argparse
import hashlib
import os
import shutil
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from harness import hardware, photographs
from screening import load, swapped

from placesbuild.categories import describe
from placesbuild.curate.screen import screen
from placesbuild.curate.screening.settings import ScreenSettings
from placesbuild.formats.photos import Photo
from placesbuild.imaging.measure import measure
from placesbuild.imaging.measurement import Measurement
from placesbuild.provenance import Credit
from placesbuild.reviewing.desk import open_desk
from placesbuild.reviewing.routes import review_app
from placesbuild.reviewing.server import serving
from placesbuild.reviewing.settings import ReviewSettings
from placesbuild.workspace import pool
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.precision import label_precision
from placesbuild.workspace.reading import categories, kept_images
from placesbuild.workspace.verdicts import settle

SLIPS = 0.03
QUEUE_SHARE = 0.6

# Each key press is timed from the event to the frame after the one that shows it.
TIMER = """window.delays = [];
addEventListener("keydown", (event) => requestAnimationFrame(() => setTimeout(
    () => delays.push(performance.now() - event.timeStamp))), true);"""


def fill(path: Path, images: list[tuple[Measurement, str, Path]]) -> None:
    """A workspace of (measurement, category, file), in which the image ids count from 1. The files are linked."""
    with open_workspace(path, "create") as workspace, workspace.transaction():
        pool.set_min_size(workspace, 0)
        ids = {name: pool.enter_category(workspace, describe(name)) for name in sorted({row[1] for row in images})}
        origins = pool.enter_origins(workspace, [pool.NewOrigin(str(n), Credit()) for n in range(len(images))])
        rows = list(zip(origins, images, strict=True))
        pool.enter_candidates(workspace, [(origin, ids[name], None) for origin, (_, name, _) in rows])
        pool.record_outcomes(workspace, [pool.Outcome(origin, "stored", image=row[0]) for origin, row in rows])
        settle(workspace)
        for image, _, file in images:
            stored = Path(workspace.store.path(image))
            stored.parent.mkdir(parents=True, exist_ok=True)
            os.symlink(file.resolve(), stored)


def simulate_once(folder: Path, photos: list[tuple[Photo, Path]], given: list[str], teacher: str, seed: int) -> str:
    """Screen, then spend a tenth of two rounds' answers, control images included: on the queue, then the sample."""
    fill(folder, [(photo.measurement, name, file) for (photo, file), name in zip(photos, given, strict=True)])
    truth = {id: photo.category for id, (photo, _) in enumerate(photos, 1)}
    right = sum(name == truth[id] for id, name in enumerate(given, 1))
    budget, spent, random = (len(photos) + right) // 10, 0, np.random.default_rng(seed)
    screen(folder, ScreenSettings(teacher=teacher))
    with open_desk(folder, ReviewSettings()) as desk, desk.reading() as workspace:
        names = {id: category.name for id, category in categories(workspace).items()}

        def standing() -> tuple[float, float]:
            kept = [image.category == truth[image.id] for image in kept_images(workspace)]
            return sum(kept) / len(kept), sum(kept) / right

        before = standing()
        # The last few answers are left for the second looks at the sample's Noes.
        for task, limit in (("queue", int(QUEUE_SHARE * budget)), ("sample", budget - 12), ("sample", budget)):
            while spent < limit and (batch := desk.next_batch("simulated", task, size=min(96, limit - spent))):
                says = [
                    (truth[one.image] == names[one.category]) != (random.random() < SLIPS) for one in batch.questions
                ]
                desk.answer(batch.id, [(place, "yes" if yes else "no") for place, yes in enumerate(says)])
                desk.learner.wait()
                spent += len(says)
        after, measured = standing(), label_precision(workspace)
    assert measured and measured.overall
    stated = measured.overall.estimate
    return (
        f"{before[0]:6.1%} {before[1]:6.1%}   {spent:4} of {len(photos) + right:,}   {after[0]:6.1%} {after[1]:6.1%}   "
        f"{stated.percent():24} {'yes' if stated.low <= after[0] <= stated.high else 'NO'}"
    )


def simulate(options: argparse.Namespace, scratch: Path) -> None:
    photos, names, truth = load(options.dataset, options.images)
    files = [scratch / str(number) for number in range(len(photos))]
    for photo, file in zip(photos, files, strict=True):
        file.write_bytes(photo.ref.read())
    print("wrong seed   screened (P, R)  answers        reviewed (P, R)  stated precision         covers")
    for share in options.wrong:
        for seed in options.seeds:
            given = [names[label] for label in swapped(truth, np.random.default_rng(seed), share).labels]
            folder = scratch / f"{share}-{seed}"
            row = simulate_once(folder, list(zip(photos, files, strict=True)), given, options.teacher, seed)
            print(f"{share:5.0%} {seed:4}   {row}", flush=True)


def latency(options: argparse.Namespace, scratch: Path) -> None:
    from playwright.sync_api import sync_playwright

    measured = [(measure(file.read_bytes()), file) for file in photographs(options.folder)[:500]]
    fill(
        scratch / "pool",
        [
            (image._replace(digest=hashlib.sha256(str(number).encode()).digest()), f"category {number % 10}", file)
            for number, (image, file) in enumerate(islice(cycle(measured), options.images))
        ],
    )
    print(f"{options.images:,} images; {hardware()}")
    with (
        open_desk(scratch / "pool", ReviewSettings()) as desk,
        serving(review_app(desk), 0) as link,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for view, task, keys in (
            ("grid", "first", (["y", "n"] * 8 + ["Enter"]) * 3),
            ("single", "sample", "yn" * 30),
        ):
            page = browser.new_page()
            page.add_init_script(f"sessionStorage.reviewer = 'timer'; localStorage.view = '{view}'; {TIMER}")
            start = time.perf_counter()
            page.goto(f"{link}#{task}")
            page.wait_for_selector(".tile")
            opened = time.perf_counter() - start
            for key in keys:
                page.wait_for_timeout(250)
                page.keyboard.press(key)
            page.wait_for_timeout(500)
            median, high, worst = np.percentile(page.evaluate("delays"), [50, 95, 100])
            print(f"{view:7} opens in {opened:.2f} s; key press {median:.0f} ms, 95% {high:.0f}, worst {worst:.0f}")
        browser.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = parser.add_subparsers(required=True)
    simulated = modes.add_parser("simulate")
    simulated.add_argument("dataset", type=Path)
    simulated.add_argument("--images", type=int, help="use a random sample of this many")
    simulated.add_argument("--wrong", type=float, nargs="+", default=[0.3, 0.6])
    simulated.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12, 13, 14])
    simulated.add_argument("--teacher", default=ScreenSettings.teacher)
    simulated.set_defaults(run=simulate)
    timed = modes.add_parser("latency")
    timed.add_argument("folder", type=Path, help="any photographs, which are repeated to fill the pool")
    timed.add_argument("--images", type=int, default=100_000)
    timed.set_defaults(run=latency)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        options.run(options, Path(scratch))


if __name__ == "__main__":
    main()
