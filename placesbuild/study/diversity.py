"""Relative density and diversity of datasets, by model judges."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

import numpy as np

from placesbuild.errors import UsageError
from placesbuild.estimates import Estimate
from placesbuild.files import NOT_IN_JSON
from placesbuild.formats.photos import Photos
from placesbuild.imaging.refs import ImageRef
from placesbuild.learn.extractors import EvenView, ModelFeatures, named_extractors
from placesbuild.learn.features import Features, cache_features, embed, unit_rows
from placesbuild.progress import progress
from placesbuild.strata import rows_by_key
from placesbuild.study.evening import even_view
from placesbuild.study.findings import Finding, compare
from placesbuild.study.gather import Gathered, Input, gather
from placesbuild.study.pairs import AllPairs, Floats, NearestPairs, Neighbours, equal_size_neighbours
from placesbuild.study.settings import DEFAULT_JUDGES, DEFAULT_PAIRS, MOST_PAIRS, Colour
from placesbuild.study.spread import SPREAD_SAMPLE, coverage, vendi_score
from placesbuild.study.trials import Wins, contest, mean_wins

FEWEST_IMAGES = 4
"""A variance needs two pairs that share no image."""


@dataclass(frozen=True)
class Measures:
    """Each by dataset."""

    diversity: dict[str, Estimate]
    density: dict[str, Estimate]
    density_equal_size: dict[str, Estimate]
    vendi: dict[str, float]
    coverage: dict[str, dict[str, float]]
    """`coverage[a][b]` is the share of a that b covers."""


class Example(NamedTuple):
    first: ImageRef
    second: ImageRef
    cosine: float


@dataclass(frozen=True)
class Judgement(Measures):
    """One judge's means over the categories."""

    categories: dict[str, Measures]
    identity: str
    """The weights and the preprocessing."""
    examples: dict[tuple[str, str], tuple[Example, Example]] = field(metadata=NOT_IN_JSON)
    """By dataset and category: a random pair and a nearest-neighbour pair, each of median similarity."""


@dataclass(frozen=True)
class Diversity:
    judges: dict[str, Judgement]
    findings: list[Finding]
    pairs: int
    seed: int
    view: EvenView
    images: dict[str, dict[str, int]]
    """By category and dataset."""
    inputs: dict[str, Input]
    notes: list[str]


class Comparison(NamedTuple):
    """Of one category, or a mean of several. Datasets are in the order given."""

    random_pairs: Wins
    nearest_pairs: Wins
    nearest_pairs_equal_size: Wins
    vendi: Floats
    coverage: Floats


def measure_diversity(
    datasets: Sequence[Path | str],
    *,
    models: Sequence[str] = DEFAULT_JUDGES,
    pairs: int = DEFAULT_PAIRS,
    category_map: Path | str | None = None,
    per_category: int | None = None,
    colour: Colour = "auto",
    hash_only: bool = False,
    seed: int = 0,
) -> Diversity:
    """Compare two or more datasets within each category that they share. A trial shows `pairs` pairs of each."""
    gathered, view = prepare_trials(datasets, models, pairs, category_map, per_category, colour, hash_only, seed)
    judges, overall = {}, {}
    for name, extractor in named_extractors(models, view).items():
        judges[name], overall[name] = _judge(gathered, extractor, pairs, seed)
    findings = [
        *compare("diversity", gathered.datasets, {name: mean.random_pairs for name, mean in overall.items()}),
        *compare(
            "density_equal_size",
            gathered.datasets,
            {name: mean.nearest_pairs_equal_size for name, mean in overall.items()},
        ),
    ]
    images = {
        category: {name: len(gathered.rows[name, category]) for name in gathered.datasets}
        for category in gathered.categories
    }
    return Diversity(judges, findings, pairs, seed, view, images, gathered.inputs, gathered.notes)


def check_trial(models: Sequence[str], pairs: int) -> None:
    """Refuse bad options before any image is read."""
    if not 1 <= pairs <= MOST_PAIRS:
        raise UsageError(f"--pairs must be from 1 to {MOST_PAIRS}, not {pairs}.")
    named_extractors(models)


def prepare_trials(
    datasets: Sequence[Path | str],
    models: Sequence[str],
    pairs: int,
    category_map: Path | str | None,
    per_category: int | None,
    colour: Colour,
    hash_only: bool,
    seed: int,
) -> tuple[Gathered, EvenView]:
    """The photographs that judges see, whether models or people, and how they see them."""
    check_trial(models, pairs)
    gathered = gather(
        datasets,
        least=FEWEST_IMAGES,
        category_map=category_map,
        per_category=per_category,
        hash_only=hash_only,
        seed=seed,
    )
    photos = gathered.photos
    return gathered, even_view([photos[rows] for rows in rows_by_key(photos.datasets, len(gathered.datasets))], colour)


def compare_features(
    datasets: Sequence[Features], pairs: int, random: np.random.Generator
) -> tuple[Comparison, list[Neighbours]]:
    """Measure one category from each dataset's unit rows. Also return each dataset's nearest neighbours."""
    size = min(map(len, datasets))
    everything = [AllPairs(features) for features in datasets]
    nearest = [NearestPairs(some.neighbours) for some in everything]
    # Only the closest of a dataset's pairs in a trial counts, so about one neighbour in k bears on the variance.
    telling = 1 + size // pairs
    density = equal_density = contest(nearest, pairs, telling)
    if any(len(features) > size for features in datasets):
        equal = [
            NearestPairs(equal_size_neighbours(features, size, random)) if len(features) > size else whole
            for features, whole in zip(datasets, nearest, strict=True)
        ]
        equal_density = contest(equal, pairs, telling)
    samples = [features[random.permutation(len(features))[: min(size, SPREAD_SAMPLE)]] for features in datasets]
    covered = np.eye(len(datasets))
    for one, other in permutations(range(len(datasets)), 2):
        covered[one, other] = coverage(samples[one], samples[other])
    vendi = np.array([vendi_score(sample) for sample in samples])
    comparison = Comparison(contest(everything, pairs, size), density, equal_density, vendi, covered)
    return comparison, [some.neighbours for some in everything]


def _judge(gathered: Gathered, extractor: ModelFeatures, pairs: int, seed: int) -> tuple[Judgement, Comparison]:
    cache_features(gathered.photos, extractor)
    comparisons, examples = {}, {}
    with progress(f"Comparing ({extractor.name})", len(gathered.categories), "categories") as bar:
        for category in gathered.categories:
            random = np.random.default_rng(seed)
            # The cache's rounding leaves lengths that are only nearly 1.
            vectors = [unit_rows(embed(gathered.of(name, category), extractor)) for name in gathered.datasets]
            comparisons[category], neighbours = compare_features(vectors, pairs, random)
            for name, some, nearest in zip(gathered.datasets, vectors, neighbours, strict=True):
                photos, shuffled = gathered.of(name, category), random.permutation(len(some))
                examples[name, category] = (
                    _median_pair(photos, some, shuffled, np.roll(shuffled, 1)),
                    _median_pair(photos, some, np.arange(len(some)), nearest.position),
                )
            bar.update()
    mean = _mean(comparisons)
    judgement = Judgement(
        **vars(_measures(mean, gathered.datasets)),
        categories={category: _measures(one, gathered.datasets) for category, one in comparisons.items()},
        identity=extractor.identity,
        examples=examples,
    )
    return judgement, mean


def _median_pair(photos: Photos, features: Features, first: np.ndarray, second: np.ndarray) -> Example:
    cosines = np.einsum("ij,ij->i", features[first], features[second])
    middle = cosines.argsort()[len(cosines) // 2]
    return Example(photos[int(first[middle])].ref, photos[int(second[middle])].ref, float(cosines[middle]))


def _mean(comparisons: Mapping[str, Comparison]) -> Comparison:
    random_pairs, nearest, equal, vendi, covered = zip(*comparisons.values(), strict=True)
    return Comparison(
        mean_wins(random_pairs), mean_wins(nearest), mean_wins(equal), np.mean(vendi, 0), np.mean(covered, 0)
    )


def _measures(comparison: Comparison, names: Sequence[str]) -> Measures:
    places = {name: place for place, name in enumerate(names)}
    return Measures(
        diversity={name: comparison.random_pairs.loss(n) for name, n in places.items()},
        density={name: comparison.nearest_pairs.estimate(n) for name, n in places.items()},
        density_equal_size={name: comparison.nearest_pairs_equal_size.estimate(n) for name, n in places.items()},
        vendi={name: float(comparison.vendi[n]) for name, n in places.items()},
        coverage={
            name: {other: float(comparison.coverage[n, m]) for other, m in places.items() if m != n}
            for name, n in places.items()
        },
    )
