"""What the app's front page shows."""

from dataclasses import dataclass

from placesbuild.curate.queue import most_useful
from placesbuild.estimates import Estimate
from placesbuild.reviewing.desk import Desk
from placesbuild.workspace import answers, questions
from placesbuild.workspace.precision import Precision, label_precision
from placesbuild.workspace.reading import categories
from placesbuild.workspace.summary import summarise

_COUNTED_DOUBTS = 1000
_PAIRS_SUGGESTED = 4


@dataclass(frozen=True)
class Standing:
    estimate: Estimate
    sampled: int
    reached: bool


@dataclass(frozen=True)
class CategoryRow:
    id: int
    name: str
    definition: str
    kept: int
    rejected: int
    first: int
    """Left to ask in round one, as `second` is in round two."""
    second: int
    precision: Standing | None


@dataclass(frozen=True)
class Overview:
    name: str
    target: float
    screened: bool
    doubts: int
    more_doubts: bool
    precision: Standing | None
    categories: list[CategoryRow]
    reasons: list[str]
    pairs: list[tuple[int, int, int]]
    reviewers: dict[str, int]
    set_aside: int
    unfinished: list[tuple[str, str, int]]


def overview(desk: Desk, reviewer: str) -> Overview:
    def standing(precision: Precision | None) -> Standing | None:
        if precision is None:
            return None
        return Standing(precision.estimate, precision.sampled, precision.reaches(desk.settings.target))

    with desk.reading() as workspace:
        status, measured = summarise(workspace), label_precision(workspace)
        first, second = (questions.left_in_round(workspace, round) for round in ("first", "second"))
        doubts = len(most_useful(questions.doubted_labels(workspace, None, _COUNTED_DOUBTS), _COUNTED_DOUBTS))
        rows = [
            CategoryRow(
                id=id,
                name=category.name,
                definition=category.definition,
                kept=status.categories[category.name]["kept"],
                rejected=status.categories[category.name]["rejected"],
                first=first.get(id, 0),
                second=second.get(id, 0),
                precision=standing(measured.categories.get(category.name) if measured else None),
            )
            for id, category in categories(workspace).items()
            if category.name in status.categories
        ]
        return Overview(
            name=workspace.path.name,
            target=desk.settings.target,
            screened=desk.learner.settings is not None,
            doubts=doubts,
            more_doubts=doubts == _COUNTED_DOUBTS,
            precision=standing(measured.overall if measured else None),
            categories=sorted(rows, key=lambda row: row.name.casefold()),
            reasons=[*status.reasons["rejected"], *status.reasons["duplicate"]],
            pairs=questions.confusable_pairs(workspace, _PAIRS_SUGGESTED),
            reviewers=answers.answers_by_reviewer(workspace),
            set_aside=answers.batches_set_aside(workspace),
            unfinished=answers.unfinished_batches(workspace, reviewer),
        )
