"""Making up a batch: its questions, its control images and their order."""

import random
from collections.abc import Sequence
from typing import Literal

from placesbuild.curate.queue import most_useful
from placesbuild.errors import UsageError
from placesbuild.reviewing.settings import CONTROLS
from placesbuild.workspace import questions as pool
from placesbuild.workspace.answers import Question
from placesbuild.workspace.catalogue import Workspace
from placesbuild.workspace.reading import categories

Task = Literal["queue", "sample", "first", "second", "either"]

DEFAULT_CHOICE: dict[Task, str] = {"queue": "no", "sample": "yes", "first": "no", "second": "yes", "either": "yes"}

_QUEUE_WINDOW = 20  # batches


def deal(workspace: Workspace, task: Task, scope: Sequence[int], size: int) -> list[Question]:
    """At most `size` questions, with those of one category together. `scope` is empty for every category."""
    known = categories(workspace)
    allowed = (2,) if task == "either" else (0, 1)
    if len(scope) not in allowed or len(set(scope) & known.keys()) != len(scope):
        raise UsageError("Choose two different categories." if task == "either" else "There is no such category.")
    category = scope[0] if scope else None
    if task == "queue":
        doubted = pool.doubted_labels(workspace, category, _QUEUE_WINDOW * size)
        asked = [Question(label.image_id, label.category_id) for label in most_useful(doubted, size)]
    elif task == "sample":
        asked = pool.sample_questions(workspace, category, size)
    elif task == "either":
        asked = pool.either_questions(workspace, scope[0], scope[1], size)
    else:
        in_turn = scope or sorted(known, key=lambda id: known[id].name)
        asked = next(filter(None, (pool.round_questions(workspace, task, id, size) for id in in_turn)), [])
    shuffler = random.Random(str(asked))
    # In a smaller batch the controls would be most of the work.
    if len(asked) >= 2 * CONTROLS:
        room = asked[: size - CONTROLS]
        if controls := _controls(workspace, task, scope, room, shuffler):
            asked = room + controls
    pages = {id: place for place, id in enumerate(dict.fromkeys(question.category_id for question in asked))}
    shuffler.shuffle(asked)
    return asked if task == "either" else sorted(asked, key=lambda question: pages[question.category_id])


def _controls(
    workspace: Workspace, task: Task, scope: Sequence[int], asked: Sequence[Question], shuffler: random.Random
) -> list[Question]:
    """Ten known answers, as evenly Yes and No as can be; none until there are ten."""
    images = {question.image_id for question in asked}
    known = [
        answer
        for answer in pool.known_answers(workspace, scope or sorted({question.category_id for question in asked}))
        # Round two exists because a single Yes is often wrong.
        if answer.image_id not in images and (answer.confirmed or not (answer.yes and task == "second"))
    ]
    shuffler.shuffle(known)
    known.sort(key=lambda answer: not answer.confirmed)
    yes, no = ([answer for answer in known if answer.yes is side] for side in (True, False))
    if task == "either":
        # Half are shown as if labelled with the other category, so that accepting every label fails.
        both = sum(scope)
        controls = [
            Question(image, both - own, own, "other") if number % 2 else Question(image, own, both - own, "yes")
            for number, (image, own, _, _) in enumerate(yes[:CONTROLS])
        ]
    else:
        yes = yes[: max(CONTROLS // 2, CONTROLS - len(no))]
        chosen = yes + no[: CONTROLS - len(yes)]
        controls = [Question(one.image_id, one.category_id, None, "yes" if one.yes else "no") for one in chosen]
    return controls if len(controls) == CONTROLS else []
