"""The paper's own experiment: trials for people to judge, and the estimates from their picks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from placesbuild.estimates import Estimate, proportion
from placesbuild.learn.features import Features, unit_rows
from placesbuild.study.gather import Gathered, Input

HUMAN = "human"
MEASURES = ("diversity", "density", "density_equal_size")

Picks = Mapping[str, Mapping[int, int]]
"""By reviewer and trial, the position of the pair that they chose."""


class Trial(NamedTuple):
    measure: str
    category: str
    pairs: list[tuple[int, int, int]]
    """In the order shown: the dataset's position, and two positions among the gathered photos."""


@dataclass(frozen=True)
class Shares:
    """Each by dataset; empty until a trial of that measure has been answered."""

    diversity: dict[str, Estimate]
    density: dict[str, Estimate]
    density_equal_size: dict[str, Estimate]


@dataclass(frozen=True)
class TrialJudgement(Shares):
    categories: dict[str, Shares]


@dataclass(frozen=True)
class Agreement:
    """How often a model picks as a person did."""

    pair: Estimate
    dataset: Estimate


@dataclass(frozen=True)
class HumanDiversity:
    judges: dict[str, TrialJudgement]
    """`human`, then each model on the same trials."""
    agreement: dict[str, Agreement]
    pairs: int
    seed: int
    trials: int
    answered: int
    """Trials that somebody has answered."""
    reviewers: dict[str, int]
    inputs: dict[str, Input]
    notes: list[str]


def plan_trials(gathered: Gathered, features: Features, pairs: int, repeats: int, seed: int) -> list[Trial]:
    """Each pass covers every measure and category in random order, so that stopping early favours none.

    `features` decide which image is another's nearest neighbour.
    """
    random = np.random.default_rng(seed)
    passes: list[list[Trial]] = [[] for _ in range(repeats)]
    for category in gathered.categories:
        pools = [gathered.rows[name, category] for name in gathered.datasets]
        vectors = [unit_rows(features[rows]) for rows in pools]
        smallest = min(map(len, pools))
        for measure in MEASURES:
            for trials in passes:
                shown = [
                    (dataset, int(rows[first]), int(rows[second]))
                    for dataset, (rows, some) in enumerate(zip(pools, vectors, strict=True))
                    for first, second in _draw_pairs(measure, some, pairs, smallest, random)
                ]
                trials.append(Trial(measure, category, [shown[place] for place in random.permutation(len(shown))]))
    return [trials[place] for trials in passes for place in random.permutation(len(trials))]


def _draw_pairs(
    measure: str, features: Features, count: int, smallest: int, random: np.random.Generator
) -> list[Sequence[int]]:
    """Independent draws, as the model judges' formula assumes."""
    if measure == "diversity":
        return [random.choice(len(features), 2, replace=False).tolist() for _ in range(count)]
    pairs = []
    for _ in range(count):
        pool = random.choice(len(features), len(features) if measure == "density" else smallest, replace=False)
        likeness = (features @ features[pool[0]])[pool[1:]]
        pairs.append(random.permutation([pool[0], pool[1 + likeness.argmax()]]).tolist())
    return pairs


def model_picks(trials: Sequence[Trial], features: Features) -> list[int]:
    """The pair with the highest cosine in each trial."""
    picks = []
    for trial in trials:
        _, first, second = np.array(trial.pairs).T
        picks.append(int((unit_rows(features[first]) * unit_rows(features[second])).sum(axis=1).argmax()))
    return picks


def by_trial(picks: Picks) -> dict[int, list[int]]:
    chosen = defaultdict(list)
    for own in picks.values():
        for trial, pick in own.items():
            chosen[trial].append(pick)
    return dict(chosen)


def judge(trials: Sequence[Trial], chosen: Mapping[int, Sequence[int]], datasets: Sequence[str]) -> TrialJudgement:
    """A trial counts once, however many people answered it, since they all saw the same pairs."""
    wins: dict[str, dict[str, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
    for number, picks in sorted(chosen.items()):
        trial = trials[number]
        owners = [trial.pairs[pick][0] for pick in picks]
        wins[trial.category][trial.measure].append(np.bincount(owners, minlength=len(datasets)) / len(owners))

    def shares(categories: Sequence[str]) -> Shares:
        estimates: dict[str, dict[str, Estimate]] = {measure: {} for measure in MEASURES}
        for measure in MEASURES:
            if cells := [wins[category][measure] for category in categories if wins[category][measure]]:
                won = np.mean([np.mean(cell, axis=0) for cell in cells], axis=0)
                # Categories weigh the same, so uneven numbers of trials are worth fewer than their sum.
                size = len(cells) ** 2 / sum(1 / len(cell) for cell in cells)
                for name, share in zip(datasets, (1 - won if measure == "diversity" else won).tolist(), strict=True):
                    estimates[measure][name] = proportion(share * size, size)
        return Shares(**estimates)

    return TrialJudgement(**vars(shares(list(wins))), categories={name: shares([name]) for name in sorted(wins)})


def agreement(trials: Sequence[Trial], chosen: Mapping[int, Sequence[int]], model: Sequence[int]) -> Agreement:
    same_pair = same_dataset = 0.0
    for number, picks in chosen.items():
        pairs, own = trials[number].pairs, model[number]
        # A small dataset can show one pair twice in a trial.
        same_pair += sum(set(pairs[pick][1:]) == set(pairs[own][1:]) for pick in picks) / len(picks)
        same_dataset += sum(pairs[pick][0] == pairs[own][0] for pick in picks) / len(picks)
    return Agreement(proportion(same_pair, len(chosen)), proportion(same_dataset, len(chosen)))
