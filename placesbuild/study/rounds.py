"""Which images train and which test in each round of a cross-dataset evaluation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from placesbuild.formats.dataset import TEST, TRAIN, VAL
from placesbuild.strata import Rows
from placesbuild.study.gather import Gathered

FOLDS = 5
# A dataset with less than this share of a category to itself is taken to lie inside another.
_LEAST_OWN = 0.1

Cell = tuple[str, str]
"""A dataset and a category."""


@dataclass(frozen=True)
class Round:
    train: dict[Cell, Rows]
    """Shuffled, so that the first few are a random draw."""
    test: dict[Cell, Rows]


@dataclass(frozen=True)
class Plan:
    rounds: list[Round]
    own_splits: set[Cell]
    """Tested on the dataset's own test split, where the rest take turns by folds."""
    contained: set[Cell]
    """With next to nothing of their own. They train on shared photographs, in rounds that do not test those."""


def plan_rounds(
    gathered: Gathered, repeats: int, keep_overlap: bool, seed: int, untestable: Rows | Sequence[int] = ()
) -> Plan:
    """Unless `keep_overlap`, no photograph that any dataset tests in a round trains any dataset in it."""
    random, groups = np.random.default_rng(seed), gathered.groups
    fixed = {cell: own for cell, rows in gathered.rows.items() if (own := own_splits(rows, gathered.of(*cell).splits))}
    pools = {cell: fixed[cell][0] if cell in fixed else rows for cell, rows in gathered.rows.items()}
    contained = set()
    if not keep_overlap:
        shared = np.isin(groups, gathered.overlap)
        contained = {cell for cell, rows in pools.items() if np.mean(~shared[rows]) < _LEAST_OWN}
        pools = {cell: rows if cell in contained else rows[~shared[rows]] for cell, rows in pools.items()}
    folded = {cell: rows for cell, rows in gathered.rows.items() if cell not in fixed}
    rounds, testable = [], ~np.isin(np.arange(len(groups)), untestable)
    for number in range(repeats):
        if number % FOLDS == 0:
            folds = deal_folds(list(folded.values()), groups, random)
        test = {cell: rows[folds[rows] == number % FOLDS] for cell, rows in folded.items()}
        test |= {cell: held_out for cell, (_, held_out) in fixed.items()}
        barred = np.zeros(len(groups), bool)
        barred[np.concatenate(list(test.values()))] = True
        if not keep_overlap:
            barred = np.isin(groups, groups[barred])
        test = {cell: rows[testable[rows]] for cell, rows in test.items()}
        rounds.append(Round({cell: random.permutation(rows[~barred[rows]]) for cell, rows in pools.items()}, test))
    return Plan(rounds, set(fixed), contained)


def own_splits(rows: Rows, splits: NDArray[np.uint8]) -> tuple[Rows, Rows] | None:
    """The dataset's own training and test images among these, if it has both. Validation stands in for test."""
    train, test = rows[splits == TRAIN], rows[splits == (TEST if TEST in splits else VAL)]
    return (train, test) if len(train) and len(test) else None


def deal_folds(strata: Sequence[Rows], groups: Rows, random: np.random.Generator) -> Rows:
    """A fold for each row, evenly within each stratum, and one fold for all the copies of a photograph."""
    fold_of_group = np.full(groups.max() + 1, -1)
    for rows in strata:
        folds = fold_of_group[groups[rows]]
        emptiest_first = np.bincount(folds[folds >= 0], minlength=FOLDS).argsort(kind="stable")
        fresh = random.permutation(groups[rows[folds < 0]])
        fold_of_group[fresh] = emptiest_first[np.arange(len(fresh)) % FOLDS]
    return fold_of_group[groups]


def labelled(rows: Mapping[Cell, Rows], dataset: str, counts: Mapping[str, int | None]) -> tuple[Rows, Rows]:
    """The first so many of a dataset's rows in each category, and for each the category's position in `counts`."""
    chosen = [rows[dataset, category][:count] for category, count in counts.items()]
    return np.concatenate(chosen), np.repeat(np.arange(len(chosen)), [len(some) for some in chosen])
