"""`screen`: score every image against its category, and reject what does not belong."""

import json
import logging
from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path

from placesbuild.curate.screening.scoring import REASONS, Scoring
from placesbuild.curate.screening.settings import ScreenSettings
from placesbuild.progress import progress
from placesbuild.workspace import scores
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.verdicts import settle

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Screened:
    """Counts of labels. A person's verdict is never among the rejections."""

    judged: int
    rejected: int
    reasons: dict[str, int]


@dataclass(frozen=True)
class ScreenResult:
    workspace: Path
    settings: ScreenSettings
    total: Screened
    categories: dict[str, Screened]
    answers: int
    """People's verdicts that it learned from."""
    not_recognised: list[str]
    """Categories in which the teacher saw almost nothing that fits the phrase, and so was not believed."""


@dataclass(frozen=True)
class Unscreened:
    workspace: Path
    withdrawn: int
    """Rejections by the model."""


def screen(workspace: Path | str, settings: ScreenSettings | None = None) -> ScreenResult:
    """Judge every label anew, learning from all that people have answered so far."""
    settings = settings or ScreenSettings()
    with open_workspace(workspace, "write") as opened:
        settle(opened)
        scoring = Scoring(opened, settings)
        judged: Counter[int] = Counter()
        with progress("Screening", scores.count_labels(opened)) as bar:
            for block in scoring.blocks():
                scores.record_scores(opened, block)
                judged.update(score.category_id for score in block)
                bar.update(len(block))
        opened.remember(scores.SCREENED_WITH, json.dumps(asdict(settings)))
        reasons = {category_id: Counter[str]() for category_id in scoring.categories}
        for category_id, reason, count in scores.rejections(opened):
            reasons[category_id][reason] = count
    if scoring.not_recognised:
        log.warning(
            "The image-text model saw almost nothing that fits the phrase of: %s. These were screened without it; "
            "look at them with `placesbuild review`.",
            ", ".join(scoring.not_recognised),
        )
    if len(scoring.categories) == 1 and not scoring.witnessed:
        log.warning("With one category, no image-text model and no answers, screening has nothing to go by.")
    return ScreenResult(
        workspace=opened.path,
        settings=settings,
        total=_screened(judged.total(), sum(reasons.values(), Counter())),
        categories={category.name: _screened(judged[id], reasons[id]) for id, category in scoring.categories.items()},
        answers=scoring.answers,
        not_recognised=scoring.not_recognised,
    )


def unscreen(workspace: Path | str) -> Unscreened:
    """Withdraw every verdict of the model. People's answers stay."""
    with open_workspace(workspace, "write") as opened:
        return Unscreened(opened.path, scores.forget_screening(opened))


def _screened(judged: int, reasons: Counter[str]) -> Screened:
    return Screened(judged, reasons.total(), {reason: reasons[reason] for reason in REASONS})
