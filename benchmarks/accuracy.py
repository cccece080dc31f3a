"""Train each recipe on its target's data and score it on images that had no part in training or in choosing an epoch.

    python benchmarks/accuracy.py DATA small-cnn cat-mlp block-cnn --seeds 0 1 2

DATA holds `places365`, `mnist` (the 10,000 test digits) and `catvnoncat`; `mnist-full` needs a folder of that name
with all four IDX files. The seconds are those of a whole `placesbuild train` process.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import PLACESBUILD, hardware, timed
from PIL import Image, ImageDraw

from placesbuild.study.evaluate import evaluate

ROOFS = "roofs"


class Target(NamedTuple):
    dataset: str
    options: str
    accuracy: float


TARGETS = {
    # With --val, the dataset's own validation split is left to serve as the test set.
    "finetune": Target("places365", "--recipe finetune --val 0.1", 0.95),
    "scratch": Target("places365", "--recipe resnet-small --val 0.1", 0.70),
    # 8,000 digits for training, of which 500 choose the epoch, and 2,000 for testing.
    "small-cnn": Target("mnist", "--recipe small-cnn --val 0.05 --test 0.2", 0.985),
    "mnist-full": Target("mnist-full", "--recipe small-cnn --val 0.05", 0.9921),
    "cat-mlp": Target("catvnoncat", "--recipe mlp", 0.70),
    "cat-finetune": Target("catvnoncat", "--recipe finetune", 0.94),
    "block-cnn": Target(ROOFS, "--recipe block-cnn --epochs 14", 0.98),
}


def roof(kind: str, random: np.random.Generator) -> Image.Image:
    """A house from above, on rough ground. Only the way its slopes face tells the first three kinds apart."""
    ground = Image.fromarray(random.integers(50, 150, (6, 6, 3), np.uint8)).resize((128, 128), Image.Resampling.BICUBIC)
    x, y = random.uniform(28, 48, 2)
    slopes = {
        "north-south": [[(-x, -y), (0, -y), (0, y), (-x, y)], [(0, -y), (x, -y), (x, y), (0, y)]],
        "east-west": [[(-x, -y), (x, -y), (x, 0), (-x, 0)], [(-x, 0), (x, 0), (x, y), (-x, y)]],
        "diagonal": [[(-x, -y), (x, -y), (x, y)], [(-x, -y), (-x, y), (x, y)]],
        "flat": [[(-x, -y), (x, -y), (x, y), (-x, y)]],
    }[kind]
    colour, centre = random.uniform(130, 250, 3), 64 + random.uniform(-10, 10, 2)
    mirror = random.choice([-1, 1], 2)
    for corners, light in zip(slopes, random.permutation([1.0, random.uniform(0.45, 0.7)]), strict=False):
        points = (np.array(corners) * mirror + centre).ravel().tolist()
        ImageDraw.Draw(ground).polygon(points, fill=tuple((colour * light).astype(int).tolist()))
    turned = ground.rotate(random.uniform(-8, 8), Image.Resampling.BICUBIC).crop((8, 8, 120, 120)).resize((64, 64))
    return Image.fromarray((np.asarray(turned) + random.normal(0, 6, (64, 64, 3))).clip(0, 255).astype(np.uint8))


def draw_roofs(folder: Path) -> Path:
    random = np.random.default_rng(0)
    for split, count in (("train", 200), ("test", 100)):
        for kind in ("north-south", "east-west", "diagonal", "flat"):
            (folder / split / kind).mkdir(parents=True)
            for number in range(count):
                roof(kind, random).save(folder / split / kind / f"{number}.png")
    return folder


def measure_target(name: str, data: Path, seeds: list[int], extra: list[str]) -> None:
    target, scores = TARGETS[name], []
    with tempfile.TemporaryDirectory() as scratch:
        dataset = draw_roofs(Path(scratch, ROOFS)) if target.dataset == ROOFS else data / target.dataset
        for seed in seeds:
            run = Path(scratch, f"run{seed}")
            options = [*target.options.split(), *extra, "--seed", seed, "--json"]
            timing = timed([*PLACESBUILD, "train", dataset, "--out", run, *options])
            trained, result = json.loads(timing.output), evaluate(run, dataset)
            if result.caveat:
                raise SystemExit(result.caveat)
            scores.append(result.top1.value)
            print(
                f"{name}, seed {seed}: top-1 {result.top1.value:.2%} on {result.images} images; "
                f"{trained['train_images']} trained, epoch {trained['best_epoch']} of {len(trained['history'])} kept "
                f"at {trained['val_top1']['value']:.2%} on {trained['val_images']}; {timing}",
                flush=True,
            )
    mean = statistics.mean(scores)
    spread = f" ± {statistics.stdev(scores):.2%} ({min(scores):.2%} to {max(scores):.2%})" if len(scores) > 1 else ""
    verdict = "reached" if mean >= target.accuracy else "MISSED"
    print(f"{name}: {mean:.2%}{spread} over {len(scores)}; target {target.accuracy:.2%} {verdict}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("targets", nargs="+", choices=TARGETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--epochs", help="in place of each target's")
    arguments = parser.parse_args()
    print(hardware())
    extra = ["--epochs", arguments.epochs] if arguments.epochs else []
    for name in arguments.targets:
        measure_target(name, arguments.data, arguments.seeds, extra)


if __name__ == "__main__":
    main()
