"""What each adjective or source of a crawl adds to its diversity."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from placesbuild.errors import TooFewImages, UsageError
from placesbuild.estimates import Estimate
from placesbuild.formats.matching import some_of
from placesbuild.formats.photos import Photos, list_photos
from placesbuild.formats.readers import open_dataset
from placesbuild.learn.extractors import EvenView, named_extractors
from placesbuild.learn.features import Features, embed, unit_rows
from placesbuild.progress import progress
from placesbuild.strata import Rows, rows_by_key
from placesbuild.study.diversity import FEWEST_IMAGES, check_trial
from placesbuild.study.evening import even_view
from placesbuild.study.gather import Input, digest_of, draw
from placesbuild.study.pairs import AllPairs
from placesbuild.study.settings import DEFAULT_JUDGES, DEFAULT_PAIRS, Colour, Origin
from placesbuild.study.spread import SPREAD_SAMPLE, coverage
from placesbuild.study.trials import Trial, Wins, contest, mean_wins
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.finders import Find, finds

ALL_ADJECTIVES = "(all adjectives)"
NOT_SEARCHED = "(lists and added files)"
BASELINES: dict[Origin, str] = {"adjective": "the bare category name", "source": "the other sources"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gains:
    """One judge's means over the categories, each by adjective or source. 0.5 is the baseline's own diversity."""

    diversity: dict[str, Estimate]
    """Of the baseline with the new images added, against the baseline."""
    diversity_alone: dict[str, Estimate]
    """Of the new images by themselves, against the baseline."""
    uncovered: dict[str, float]
    """The share of the new images that the baseline does not cover."""
    identity: str


@dataclass(frozen=True)
class Contributions:
    by: Origin
    baseline: str
    judges: dict[str, Gains]
    new_images: dict[str, int]
    """That the baseline lacks, in the categories measured. Those that add most come first."""
    categories: dict[str, int]
    pairs: int
    seed: int
    view: EvenView
    inputs: dict[str, Input]
    notes: list[str]

    def verdict(self, part: str) -> str:
        gains = [judge.diversity[part] for judge in self.judges.values()]
        signs = {(gain.low > 0.5) - (gain.high < 0.5) for gain in gains}
        if len(signs) == 1:
            return {1: "widens", 0: "no clear change", -1: "narrows"}[signs.pop()]
        return "judges disagree" if signs >= {1, -1} else "not settled"


class _Addition(NamedTuple):
    part: str
    baseline: Rows
    new: Rows


def measure_contributions(
    workspace: Path | str,
    *,
    by: Origin,
    models: Sequence[str] = DEFAULT_JUDGES,
    pairs: int = DEFAULT_PAIRS,
    per_category: int | None = None,
    colour: Colour = "auto",
    seed: int = 0,
) -> Contributions:
    """Compare each category with and without the images that an adjective, or a source, brought."""
    if by not in BASELINES or (per_category is not None and per_category < 2 * FEWEST_IMAGES):
        raise UsageError(f"--by is source or adjective, and needs a --per-category of {2 * FEWEST_IMAGES} or more.")
    with open_workspace(workspace) as opened:
        check_trial(models, pairs)
        dataset = open_dataset(workspace)
        photos = list_photos(dataset.samples())
        classes, labels = photos.category_names, photos.categories.astype(np.int64)
        photos = draw(photos, labels, per_category, seed)
        labels = labels[photos.positions]
        candidates = [
            addition
            for category, rows in zip(classes, rows_by_key(labels, len(classes)), strict=True)
            for addition in _additions(rows, photos[rows], finds(opened, category), by)
        ]
    additions = [one for one in candidates if min(len(one.baseline), len(one.new)) >= FEWEST_IMAGES]
    if not additions:
        raise TooFewImages(
            f"{dataset.path} has no category with {FEWEST_IMAGES} kept images from {BASELINES[by]} and "
            f"{FEWEST_IMAGES} more from one {by}; crawl with {'--adjectives' if by == 'adjective' else 'two sources'}."
        )
    sizes = defaultdict(list)
    for one in additions:
        sizes[one.part].append(len(one.new))
    notes = []
    if scarce := sorted({one.part for one in candidates} - set(sizes)):
        notes.append(f"Too few images in every category to measure: {some_of(scarce)}.")
        log.warning("%s", notes[-1])
    # Being black and white is what some adjectives are for, so only sources are evened out in colour.
    sides = _by_part(photos, additions) if by == "source" else [photos]
    view = even_view(sides, colour)
    judges = {
        name: _judge(embed(photos, extractor), additions, pairs, seed, extractor.identity)
        for name, extractor in named_extractors(models, view).items()
    }
    order = sorted(sizes, key=lambda part: -fmean(judge.diversity[part].value for judge in judges.values()))
    digest = digest_of(photos, labels, classes)
    return Contributions(
        by=by,
        baseline=BASELINES[by],
        judges=judges,
        new_images={part: sum(sizes[part]) for part in order},
        categories={part: len(sizes[part]) for part in order},
        pairs=pairs,
        seed=seed,
        view=view,
        inputs={dataset.name: Input(dataset.path, digest, len(photos))},
        notes=notes,
    )


def gain(baseline: Features, new: Features, pairs: int) -> Wins:
    """The trial between the baseline with the new images, and the baseline alone."""
    sides = [AllPairs(np.concatenate([baseline, new])), AllPairs(baseline)]
    trial = Trial(sides, pairs)
    # The baseline's images are on both sides, so leaving one out moves both at once.
    influence = np.zeros((len(baseline) + len(new), 2))
    for side, values in zip(sides, trial.effects(), strict=True):
        sums = side.image_sums(values)
        influence[: len(sums)] += sums / ((len(sums) - 1) * (len(sums) - 2) / 2)
    return Wins(trial.chance, influence.T @ influence, min(len(baseline), len(new)))


def _additions(rows: Rows, photos: Photos, found: Iterable[Find], by: Origin) -> Iterator[_Addition]:
    """Of one category, whose photos are at those rows."""
    finders = defaultdict(set)
    for find in found:
        finders[find.digest].add(getattr(find, by))
    parts = defaultdict(set)
    for row, digest in zip(rows.tolist(), photos.digests(), strict=True):
        for part in finders.get(digest, {NOT_SEARCHED} if by == "source" else ()):
            parts[part].add(row)
    bare = parts.pop("", set())
    if by == "adjective" and len(parts) > 1:
        parts[ALL_ADJECTIVES] = set().union(*parts.values())
    for part, own in sorted(parts.items()):
        baseline = bare if by == "adjective" else set().union(*(parts[one] for one in parts if one != part))
        yield _Addition(part, np.array(sorted(baseline), np.int64), np.array(sorted(own - baseline), np.int64))


def _by_part(photos: Photos, additions: Sequence[_Addition]) -> list[Photos]:
    parts = defaultdict(list)
    for one in additions:
        parts[one.part].append(one.new)
    return [photos[np.concatenate(rows)] for rows in parts.values()]


def _judge(features: Features, additions: Sequence[_Addition], pairs: int, seed: int, identity: str) -> Gains:
    together, alone, uncovered = defaultdict(list), defaultdict(list), defaultdict(list)
    random = np.random.default_rng(seed)
    with progress("Comparing", len(additions), "comparisons") as bar:
        for part, baseline_rows, new_rows in additions:
            baseline, new = unit_rows(features[baseline_rows]), unit_rows(features[new_rows])
            size = min(len(baseline), len(new))
            together[part].append(gain(baseline, new, pairs))
            alone[part].append(contest([AllPairs(new), AllPairs(baseline)], pairs, size))
            samples = (some[random.permutation(len(some))[: min(size, SPREAD_SAMPLE)]] for some in (new, baseline))
            uncovered[part].append(1 - coverage(*samples))
            bar.update()
    return Gains(
        {part: mean_wins(wins).loss(0) for part, wins in together.items()},
        {part: mean_wins(wins).loss(0) for part, wins in alone.items()},
        {part: fmean(shares) for part, shares in uncovered.items()},
        identity,
    )
