"""A workspace that is open for review: all that the app can do, without the web."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from placesbuild.errors import PlacesbuildError
from placesbuild.reviewing.dealing import DEFAULT_CHOICE, Task, deal
from placesbuild.reviewing.learner import Learner
from placesbuild.reviewing.settings import ReviewSettings
from placesbuild.workspace import answers
from placesbuild.workspace.catalogue import Workspace, open_workspace
from placesbuild.workspace.summary import summarise
from placesbuild.workspace.verdicts import settle

# A small pool is screened again in about this long, and its next questions are the better for it.
_WAIT_FOR_LEARNING = 3.0  # seconds


@dataclass(frozen=True)
class Shown:
    """A question as the browser gets it, with nothing that marks a control image."""

    image: int
    category: int
    other: int | None
    choice: str | None


@dataclass(frozen=True)
class Batch:
    id: int
    task: Task
    default: str
    questions: list[Shown]


class Desk:
    """Safe to use from many threads."""

    def __init__(self, workspace: Workspace, settings: ReviewSettings) -> None:
        self.settings, self.path = settings, workspace.path
        self._workspace, self._lock = workspace, threading.Lock()
        self.learner = Learner(workspace, self._lock)

    @contextmanager
    def writing(self) -> Iterator[Workspace]:
        with self._lock:
            yield self._workspace

    @contextmanager
    def reading(self) -> Iterator[Workspace]:
        """A connection of its own, so that a slow count holds up nobody's answers."""
        with open_workspace(self.path) as workspace:
            yield workspace

    def next_batch(self, reviewer: str, task: Task, scope: Sequence[int] = (), size: int | None = None) -> Batch | None:
        """The reviewer's unfinished batch of this kind, or a new one. None when nothing is left to ask."""
        if task in ("queue", "sample"):
            self.learner.wait(_WAIT_FOR_LEARNING)
        named = ",".join(map(str, scope))
        with self.writing() as workspace:
            batch = answers.open_batch(workspace, reviewer, task, named)
            if batch is None:
                questions = deal(workspace, task, scope, size or self.settings.batch_size)
                if not questions:
                    return None
                batch = answers.create_batch(workspace, reviewer, task, named, questions)
            shown = [
                Shown(one.image_id, one.category_id, one.other_id, one.choice)
                for one in answers.questions_of(workspace, batch)
            ]
        return Batch(batch, task, DEFAULT_CHOICE[task], shown)

    def answer(self, batch: int, choices: Sequence[tuple[int, str | None]]) -> answers.Outcome:
        with self.writing() as workspace:
            outcome = answers.record_choices(workspace, batch, choices)
        # Learning from the sample would change the very set that it has just measured.
        if choices and outcome.finished and outcome.task != "sample":
            self.learner.nudge()
        return outcome


@contextmanager
def open_desk(workspace: Path | str, settings: ReviewSettings) -> Iterator[Desk]:
    with open_workspace(workspace, "write") as opened:
        settle(opened)
        if not summarise(opened).funnel.fetched:
            raise PlacesbuildError(f"{opened.path} holds no images to review.")
        desk = Desk(opened, settings)
        try:
            yield desk
        finally:
            desk.learner.stop()
