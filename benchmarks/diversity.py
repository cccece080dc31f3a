"""`measure-diversity` with everything cached, or how often its intervals cover the truth.

    python benchmarks/diversity.py                    # 3 datasets × 88 categories × 1,000 images
    python benchmarks/diversity.py --thirds DATASET   # random thirds of a real dataset

For the first, the images are small generated files, and a scratch cache is filled with generated features and
with the finding that there are no copies. The command then runs as it would the second time.
"""

import argparse
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import PLACESBUILD, hardware, timed
from PIL import Image

from placesbuild.formats.photos import list_photos
from placesbuild.formats.readers import open_dataset
from placesbuild.formats.survey import survey
from placesbuild.imaging.refs import ImageRef
from placesbuild.learn.extractors import EvenView, ModelFeatures
from placesbuild.learn.features import Features, embed, unit_rows
from placesbuild.parallel import batches
from placesbuild.study.diversity import FEWEST_IMAGES, compare_features, prepare_trials
from placesbuild.study.settings import DEFAULT_JUDGES, DEFAULT_PAIRS
from placesbuild.study.trials import mean_wins

_DIMENSIONS = (384, 512)  # of the default judges


@dataclass(frozen=True)
class Generated:
    name: str
    identity: str
    dimensions: int

    def extract(self, refs: Iterable[ImageRef]) -> Iterator[Features]:
        random = np.random.default_rng(0)
        for some in batches(refs, 4096):
            yield 0.05 + random.standard_normal((len(some), self.dimensions), np.float32) / np.arange(
                1, self.dimensions + 1, dtype=np.float32
            ) ** np.float32(0.5)


def cached_run(scratch: Path, categories: int, images: int) -> None:
    os.environ["PLACESBUILD_CACHE"] = str(scratch / "cache")
    random, datasets = np.random.default_rng(0), [scratch / name for name in "abc"]
    for folder in (dataset / f"category{number}" for dataset in datasets for number in range(categories)):
        folder.mkdir(parents=True)
        for number in range(images):
            Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)).save(folder / f"{number}.bmp")
    with patch("placesbuild.curate.grouping._followers", lambda *_: np.empty((0, 2), np.int64)):
        gathered, view = prepare_trials(datasets, DEFAULT_JUDGES, DEFAULT_PAIRS, None, None, "auto", False, 0)
    for model, dimensions in zip(DEFAULT_JUDGES, _DIMENSIONS, strict=True):
        judge = ModelFeatures(model, view)
        embed(gathered.photos, Generated(model, judge.identity, dimensions))
    print(f"{hardware()}; 3 × {categories} × {images:,} images")
    for label, options in (("two judges", []), ("one judge", ["--model", DEFAULT_JUDGES[1]])):
        print(f"{label:11}", timed([*PLACESBUILD, "measure-diversity", *datasets, *options, "--json"]))


def thirds(dataset: Path, draws: int, images: int) -> None:
    photos, random = survey(list_photos(open_dataset(dataset).samples())).photos, np.random.default_rng(0)
    rows = defaultdict(list)
    for row, photo in enumerate(photos):
        rows[photo.category].append(row)
    for model in DEFAULT_JUDGES:
        features = unit_rows(embed(photos, ModelFeatures(model, EvenView())))
        pools = [features[some] for some in rows.values() if len(some) >= 3 * FEWEST_IMAGES]
        estimates = defaultdict(list)
        for _ in range(draws):
            dealt = (np.array_split(random.permutation(pool)[: 3 * images], 3) for pool in pools)
            results = [compare_features(parts, DEFAULT_PAIRS, random)[0] for parts in dealt]
            for number, measure in enumerate(("diversity", "density")):
                each = [result[number] for result in results]
                estimates[measure, "overall"] += [mean_wins(each).estimate(third) for third in range(3)]
                estimates[measure, "by category"] += [wins.estimate(third) for wins in each for third in range(3)]
        for (measure, level), some in estimates.items():
            covered = np.mean([one.low <= 1 / 3 <= one.high for one in some])
            print(f"{model:34} {measure:10} {level:12} covered {covered:.1%} of {len(some):,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--categories", type=int, default=88)
    parser.add_argument("--images", type=int, default=1000, help="in each category of each dataset or third")
    parser.add_argument("--thirds", type=Path, metavar="DATASET")
    parser.add_argument("--draws", type=int, default=100)
    options = parser.parse_args()
    if options.thirds:
        thirds(options.thirds, options.draws, options.images)
        return
    with tempfile.TemporaryDirectory() as scratch:
        cached_run(Path(scratch), options.categories, options.images)


if __name__ == "__main__":
    main()
