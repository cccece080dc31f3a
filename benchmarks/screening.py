"""How well screening cleans a labelled dataset whose labels have been spoiled in known ways.

    python benchmarks/screening.py DATASET [--images N] [--seeds 10 11 12] [--cases ...]

The dataset's own labels are taken for the truth. Features are cached, so only the first run is slow.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placesbuild.categories import describe
from placesbuild.curate.screening.decision import OUTSIDE_CLASSES, Labels, Lesson, learn
from placesbuild.curate.screening.settings import NO_TEACHER, ScreenSettings
from placesbuild.curate.screening.teacher import ask_teacher, teacher_sample
from placesbuild.formats.photos import Photo, list_photos
from placesbuild.formats.readers import open_dataset
from placesbuild.formats.survey import survey
from placesbuild.learn.extractors import ModelFeatures
from placesbuild.learn.features import Features, embed
from placesbuild.learn.image_text import ImageTextFeatures
from placesbuild.study.pairs import AllPairs
from placesbuild.study.trials import contest

LEFT_OUT = -1


class Spoiled(NamedTuple):
    labels: Labels
    """In the dataset's own numbering, or LEFT_OUT."""
    scored: NDArray[np.bool_] | bool = True


def load(dataset: Path, images: int | None) -> tuple[list[Photo], list[str], Labels]:
    """Distinct photographs in the order of their digests, the category names, and each photograph's category."""
    distinct = {
        photo.measurement.digest: photo for photo in survey(list_photos(open_dataset(dataset).samples())).photos
    }
    photos = [distinct[digest] for digest in sorted(distinct)[:images]]
    names = sorted({photo.category for photo in photos})
    return photos, names, np.array([names.index(photo.category) for photo in photos])


def swapped(truth: Labels, random: np.random.Generator, share: float) -> Spoiled:
    wrong, count = random.permutation(len(truth)) < share * len(truth), truth.max() + 1
    return Spoiled(np.where(wrong, (truth + random.integers(1, count, len(truth))) % count, truth))


def intruders(truth: Labels, random: np.random.Generator) -> Spoiled:
    """A third of the categories are abolished, and their images spread over the others."""
    order = random.permutation(truth.max() + 1)
    staying = order[round(len(order) / 3) :]
    return Spoiled(np.where(np.isin(truth, staying), truth, random.choice(staying, len(truth))))


def majority(truth: Labels, random: np.random.Generator) -> Spoiled:
    """One category loses half of its images and gains all of another's, which is abolished. Only it is scored."""
    gone, host = random.permutation(truth.max() + 1)[:2]
    labels = np.where(truth == gone, host, truth)
    labels[(truth == host) & (random.random(len(truth)) < 0.5)] = LEFT_OUT
    return Spoiled(labels, labels == host)


def single(truth: Labels, random: np.random.Generator) -> Spoiled:
    """One category alone, 30% of it drawn from the others."""
    only = random.integers(truth.max() + 1)
    labels = np.where(truth == only, only, LEFT_OUT)
    labels[np.flatnonzero(truth != only)[: round((truth == only).sum() * 3 / 7)]] = only
    return Spoiled(labels)


CASES: dict[str, Callable[[Labels, np.random.Generator], Spoiled]] = {
    "clean": lambda truth, random: Spoiled(truth),
    "30": lambda truth, random: swapped(truth, random, 0.3),
    "60": lambda truth, random: swapped(truth, random, 0.6),
    "intruders": intruders,
    "majority": majority,
    "single": single,
}


def kept_by_screening(
    photos: list[Photo], features: Features, names: list[str], given: Labels, settings: ScreenSettings
) -> NDArray[np.bool_]:
    rows = np.flatnonzero(given != LEFT_OUT)
    present, labels = np.unique(given[rows], return_inverse=True)
    testimony = np.ones((len(rows), len(present) + OUTSIDE_CLASSES), np.float32)
    if settings.teacher != NO_TEACHER:
        shown = teacher_sample(labels, len(present), settings.sample)
        testimony[shown], _ = ask_teacher(
            ImageTextFeatures(settings.teacher),
            [photos[row] for row in rows[shown]],
            labels[shown],
            [describe(names[category]) for category in present],
        )
    screener = learn(Lesson(features[rows], labels, len(present), testimony, np.zeros(len(rows), np.int8)))
    kept = np.zeros(len(given), bool)
    kept[rows] = screener.beliefs.chance >= settings.threshold
    return kept


def diversity(features: Features, truth: Labels, right: NDArray[np.bool_], kept: NDArray[np.bool_]) -> float:
    """Of the right images that were kept, against all the right images: 0.5 if nothing unusual was lost."""
    sets = [[features[some & (truth == one)] for some in (right & kept, right)] for one in np.unique(truth[right])]
    losses = [contest([*map(AllPairs, two)], 4, len(two[0])).loss(0).value for two in sets if len(two[0]) >= 4]
    return float(np.mean(losses)) if losses else float("nan")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--images", type=int, help="use a random sample of this many")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12, 13, 14])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--teacher", default=ScreenSettings.teacher)
    options = parser.parse_args()
    settings = ScreenSettings(teacher=options.teacher)
    photos, names, truth = load(options.dataset, options.images)
    features = embed(photos, ModelFeatures(settings.model))
    print(f"{len(photos):,} photographs in {len(names)} categories; means over {len(options.seeds)} seeds")
    print(f"{'case':10} {'wrong':>6} {'precision (worst)':>18} {'recall (worst)':>16} {'diversity':>10}")
    for case in options.cases:
        results = []
        for seed in options.seeds[: 1 if case == "clean" else None]:
            labels, scored = CASES[case](truth, np.random.default_rng(seed))
            kept = kept_by_screening(photos, features, names, labels, settings) & scored
            right, present = (labels == truth) & scored, (labels != LEFT_OUT) & scored
            shares = 1 - right[present].mean(), right[kept].mean(), kept[right].mean()
            results.append((*shares, diversity(features, truth, right, kept)))
        mean, worst = np.mean(results, axis=0), np.min(results, axis=0)
        print(
            f"{case:10} {mean[0]:6.0%} {mean[1]:10.1%} ({worst[1]:5.1%}) {mean[2]:8.1%} ({worst[2]:5.1%})"
            f" {mean[3]:10.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
