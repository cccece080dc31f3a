"""Name that dataset: how well a classifier can tell where an image came from (Torralba and Efros, 2011)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from placesbuild.estimates import Estimate
from placesbuild.strata import first_of_each
from placesbuild.study.gather import Gathered
from placesbuild.study.learners import Learner
from placesbuild.study.rounds import FOLDS, deal_folds
from placesbuild.study.scoring import Answers, accuracy, category_accuracy

_MOST_IMAGES = 10_000  # from each dataset


@dataclass(frozen=True)
class Naming:
    accuracy: Estimate
    chance: float
    by_dataset: dict[str, Estimate]
    images: int
    """From each dataset."""


def name_that_dataset(
    gathered: Gathered, categories: Sequence[str], learner: Learner, repeats: int, seed: int
) -> Naming | None:
    """None if the datasets have too few photographs of their own.

    Each gives equally many of each category, so the mix of categories is no clue.
    """
    random = np.random.default_rng(seed)
    usable = np.zeros(len(gathered.photos), bool)
    usable[first_of_each(gathered.groups)] = True
    usable &= ~np.isin(gathered.groups, gathered.overlap)
    tables = []
    for category in categories:
        cells = [gathered.rows[name, category] for name in gathered.datasets]
        own = [random.permutation(rows[usable[rows]]) for rows in cells]
        size = min(*map(len, own), max(1, _MOST_IMAGES // len(categories)))
        tables.append(np.array([rows[:size] for rows in own]))
    table = np.concatenate(tables, axis=1)
    if table.shape[1] < FOLDS:
        return None
    # A column holds one image of each dataset, all of one category, and goes to one fold.
    columns = np.arange(table.shape[1])
    truth = np.broadcast_to(np.arange(len(table))[:, None], table.shape)
    rounds = []
    for number in range(repeats):
        if number % FOLDS == 0:
            folds = deal_folds([columns], columns, random)
        tested = folds == number % FOLDS
        test = table[:, tested].ravel()
        predicted = learner(table[:, ~tested].ravel(), truth[:, ~tested].ravel(), test)
        rounds.append(Answers(test, truth[:, tested].ravel(), predicted))
    by_dataset = {gathered.datasets[label]: share for label, share in category_accuracy(rounds).items()}
    return Naming(accuracy(rounds), 1 / len(table), by_dataset, table.shape[1])
