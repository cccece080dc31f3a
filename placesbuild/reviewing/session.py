"""`review`: the local web app in which people check labels."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from placesbuild.reviewing.desk import open_desk
from placesbuild.reviewing.routes import review_app
from placesbuild.reviewing.server import serve_until
from placesbuild.reviewing.settings import ReviewSettings
from placesbuild.workspace.answers import answers_by_reviewer, batches_set_aside
from placesbuild.workspace.precision import LabelPrecision, label_precision


@dataclass(frozen=True)
class ReviewResult:
    workspace: Path
    answers: dict[str, int]
    """All that count, by reviewer."""
    batches_set_aside: int
    precision: LabelPrecision | None


def review(
    workspace: Path | str,
    settings: ReviewSettings | None = None,
    *,
    port: int | None = None,
    announce: Callable[[str], object] = print,
    done: threading.Event | None = None,
) -> ReviewResult:
    """Serve the app until Ctrl-C, or until `done` is set. `announce` is given its link."""
    with open_desk(workspace, settings or ReviewSettings()) as desk:
        serve_until(done or threading.Event(), review_app(desk), port, announce)
        with desk.reading() as opened:
            return ReviewResult(
                opened.path, answers_by_reviewer(opened), batches_set_aside(opened), label_precision(opened)
            )
