"""Summaries of a train × test matrix: what is lost on other datasets, overall and by category."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import ClassVar, NamedTuple

from placesbuild.estimates import Estimate
from placesbuild.files import NOT_IN_JSON
from placesbuild.formats.photos import Photos
from placesbuild.imaging.refs import ImageRef
from placesbuild.study.scoring import Answers, category_accuracy

Matrix = dict[str, dict[str, Estimate]]
"""By the dataset trained on, and then the dataset tested on."""
Outcome = Mapping[str, Mapping[str, Sequence[Answers]]]
"""The answers of every round, in the same arrangement."""

_EXAMPLES = 6


@dataclass(frozen=True)
class Drop:
    self: float
    mean_others: float
    percent_drop: float | None
    """100 · (self − mean_others) / self; None where self is zero."""

    HEADINGS: ClassVar = ("Self", "Mean of others", "Drop")

    def cells(self) -> tuple[str, str, str]:
        drop = "" if self.percent_drop is None else f"{self.percent_drop:.1f}%"
        return f"{100 * self.self:.1f}", f"{100 * self.mean_others:.1f}", drop


class Mistake(NamedTuple):
    ref: ImageRef
    called: str


@dataclass(frozen=True)
class CategoryTransfer(Drop):
    """Means over the diagonal of one category's matrix, and over its other cells."""

    category: str
    accuracy: Matrix
    worst: tuple[str, str]
    """The datasets trained on and tested on, where the score is lowest."""
    mistakes: list[Mistake] = field(metadata=NOT_IN_JSON)
    """The most frequent of that cell."""


def drops(matrix: Matrix) -> dict[str, Drop]:
    return {
        trained: _drop(row[trained].value, fmean(score.value for tested, score in row.items() if tested != trained))
        for trained, row in matrix.items()
    }


def by_category(outcome: Outcome, categories: Sequence[str], photos: Photos) -> list[CategoryTransfer]:
    """Those that lose most on other datasets come first."""
    scores = {
        trained: {tested: category_accuracy(rounds) for tested, rounds in row.items()}
        for trained, row in outcome.items()
    }
    across = [(trained, tested) for trained in outcome for tested in outcome if trained != tested]
    transfers = []
    for label, category in enumerate(categories):
        matrix = {trained: {tested: cell[label] for tested, cell in row.items()} for trained, row in scores.items()}
        rows = drops(matrix).values()
        _, trained, tested = min((matrix[trained][tested].value, trained, tested) for trained, tested in across)
        wrong = _mistakes(outcome[trained][tested], label)
        transfers.append(
            CategoryTransfer(
                **vars(_drop(fmean(row.self for row in rows), fmean(row.mean_others for row in rows))),
                category=category,
                accuracy=matrix,
                worst=(trained, tested),
                mistakes=[Mistake(photos[row].ref, categories[called]) for row, called in wrong.items()],
            )
        )
    return sorted(transfers, key=lambda transfer: transfer.mean_others - transfer.self)


def _drop(own: float, others: float) -> Drop:
    return Drop(own, others, 100 * (own - others) / own if own else None)


def _mistakes(rounds: Sequence[Answers], label: int) -> dict[int, int]:
    """What some images of this category were called, by row."""
    seen: Counter[tuple[int, int]] = Counter()
    for rows, truth, predicted in rounds:
        wrong = (truth == label) & (predicted != label)
        seen.update(zip(rows[wrong].tolist(), predicted[wrong].tolist(), strict=True))
    return dict(mistake for mistake, _ in seen.most_common(_EXAMPLES))
