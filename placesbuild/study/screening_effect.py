"""What screening has done to a workspace's diversity."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from placesbuild.estimates import Estimate
from placesbuild.files import NOT_IN_JSON
from placesbuild.imaging.refs import ImageRef
from placesbuild.learn.extractors import ModelFeatures
from placesbuild.learn.features import Features, embed, unit_rows
from placesbuild.progress import progress
from placesbuild.study.diversity import FEWEST_IMAGES
from placesbuild.study.pairs import AllPairs
from placesbuild.study.settings import DEFAULT_PAIRS
from placesbuild.study.trials import Wins, contest, mean_wins
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.reading import categories
from placesbuild.workspace.scores import Label, sampled_outcomes

_PER_CATEGORY = 1000
_EXAMPLES = 6


@dataclass(frozen=True)
class Effect:
    """Relative diversity in trials among three sets. Equally diverse sets get 2/3 each."""

    before: Estimate
    after: Estimate
    most_typical: Estimate
    """As many images as were kept, but those nearest to the kept images' mean: what screening must not leave."""


@dataclass(frozen=True)
class Examples:
    least_typical: list[ImageRef]
    """Of those kept."""
    rejected: Sequence[tuple[ImageRef, str]]
    """Drawn at random, each with its reason."""


@dataclass(frozen=True)
class ScreeningEffect:
    pairs: int
    overall: Effect | None
    """None if no category has kept enough images to measure."""
    categories: dict[str, Effect]
    examples: dict[str, Examples] = field(metadata=NOT_IN_JSON)


def screening_effect(workspace: Path | str, model: str, pairs: int = DEFAULT_PAIRS) -> ScreeningEffect:
    """Compare what is kept with the same plus what the model has rejected, on a sample of each category."""
    outcomes: dict[str, dict[int, tuple[Label, str]]] = defaultdict(dict)
    with open_workspace(workspace) as opened:
        known = categories(opened)
        for label, reason in sampled_outcomes(opened, _PER_CATEGORY):
            # A copy of a rejected image is rejected with it, and would count as a very similar pair.
            outcomes[known[label.category_id].name].setdefault(label.group, (label, reason))
    extractor, wins, examples = ModelFeatures(model), {}, {}
    with progress("Diversity", len(outcomes), "categories") as bar:
        for name, groups in sorted(outcomes.items()):
            labels, reasons = zip(*groups.values(), strict=True)
            features, kept = unit_rows(embed(labels, extractor)), np.array([not reason for reason in reasons])
            if kept.sum() >= FEWEST_IMAGES:
                wins[name] = compare_kept(features, kept, pairs)
            unusual = [row for row in _typicality(features, kept).argsort() if kept[row]]
            rejected = [(label.ref, reason) for label, reason in groups.values() if reason]
            examples[name] = Examples([labels[row].ref for row in unusual[:_EXAMPLES]], rejected[:_EXAMPLES])
            bar.update()
    overall = _effect(mean_wins(list(wins.values()))) if wins else None
    return ScreeningEffect(pairs, overall, {name: _effect(one) for name, one in wins.items()}, examples)


def compare_kept(features: Features, kept: np.ndarray, pairs: int) -> Wins:
    """Among all of one category's images, those kept, and as many of the most typical."""
    count = int(kept.sum())
    typical = (-_typicality(features, kept)).argsort()[:count]
    return contest([AllPairs(some) for some in (features, features[kept], features[typical])], pairs, count)


def _typicality(features: Features, kept: np.ndarray) -> Features:
    return np.asarray(features @ features[kept].sum(axis=0))


def _effect(wins: Wins) -> Effect:
    return Effect(*map(wins.loss, range(3)))
