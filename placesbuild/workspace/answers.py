"""Batches of questions, people's answers, and the verdicts that follow from them."""

import secrets
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from placesbuild.errors import UsageError
from placesbuild.workspace.catalogue import Workspace
from placesbuild.workspace.pool import enter_candidates
from placesbuild.workspace.rules import Opinion
from placesbuild.workspace.verdicts import record_opinions, settle, withdraw_opinions

DOES_NOT_BELONG = "does not belong"
SLIP = 0.03
"""How often a careful person is taken to press the wrong key."""
PASS_MARK = 0.9
"""The share of a batch's control images that must be answered right."""


class Question(NamedTuple):
    image_id: int
    category_id: int
    other_id: int | None = None
    """The B of "A or B"."""
    expected: str | None = None
    """The known answer, if this is a control image."""
    choice: str | None = None
    """`yes`, `no`, or `other` for B."""


class Outcome(NamedTuple):
    task: str
    finished: bool
    set_aside: bool
    controls: int
    controls_right: int


def open_batch(workspace: Workspace, reviewer: str, task: str, scope: str) -> int | None:
    row = workspace.db.execute(
        "SELECT id FROM batches WHERE (reviewer, task, scope) = (?, ?, ?) AND NOT finished", (reviewer, task, scope)
    ).fetchone()
    return row[0] if row else None


def unfinished_batches(workspace: Workspace, reviewer: str) -> list[tuple[str, str, int]]:
    """Task, scope and the number of questions left."""
    return workspace.db.execute(
        """SELECT task, scope, count(*) FROM batches JOIN questions ON batch_id = id
           WHERE reviewer = ? AND NOT finished AND choice IS NULL GROUP BY id ORDER BY touched_at DESC""",
        (reviewer,),
    ).fetchall()


def create_batch(workspace: Workspace, reviewer: str, task: str, scope: str, questions: Sequence[Question]) -> int:
    batch = secrets.randbits(52)  # JavaScript's numbers hold 53 bits.
    with workspace.transaction():
        workspace.db.execute(
            "INSERT INTO batches (id, reviewer, task, scope, touched_at) VALUES (?, ?, ?, ?, ?)",
            (batch, reviewer, task, scope, int(time.time())),
        )
        workspace.db.executemany(
            "INSERT INTO questions VALUES (?, ?, ?, ?, ?, ?, ?)",
            ((batch, position, *question) for position, question in enumerate(questions)),
        )
    return batch


def questions_of(workspace: Workspace, batch: int) -> list[Question]:
    rows = workspace.db.execute(
        f"SELECT {', '.join(Question._fields)} FROM questions WHERE batch_id = ? ORDER BY position", (batch,)
    )
    return [Question._make(row) for row in rows]


def record_choices(workspace: Workspace, batch: int, choices: Sequence[tuple[int, str | None]]) -> Outcome:
    """Store (position, choice) rows; None takes a choice back. Sending the same rows again changes nothing."""
    db = workspace.db
    with workspace.transaction():
        found = db.execute("SELECT reviewer, task, set_aside FROM batches WHERE id = ?", (batch,)).fetchone()
        if not found:
            raise UsageError("This workspace has no such batch.")
        reviewer, task, was_set_aside = found
        questions, changed = questions_of(workspace, batch), []
        for position, choice in choices:
            if not 0 <= position < len(questions):
                raise UsageError(f"The batch has no question {position}.")
            question = questions[position]
            if choice not in ("yes", "no", None) and not (choice == "other" and question.other_id):
                raise UsageError("That is not an answer to this question.")
            if choice == question.choice:
                continue
            questions[position] = question._replace(choice=choice)
            changed.append(question)
            db.execute("UPDATE questions SET choice = ? WHERE (batch_id, position) = (?, ?)", (choice, batch, position))
            db.execute("DELETE FROM answers WHERE (batch_id, position) = (?, ?)", (batch, position))
            if choice and not question.expected:
                asked = reviewer, task, batch, position
                _insert(workspace, question.image_id, question.category_id, choice == "yes", *asked)
                if choice == "other" and question.other_id:
                    _insert(workspace, question.image_id, question.other_id, True, *asked)
        outcome = _mark(task, questions)
        db.execute(
            "UPDATE batches SET finished = ?, set_aside = ?, touched_at = ? WHERE id = ?",
            (outcome.finished, outcome.set_aside, int(time.time()), batch),
        )
        affected = questions if outcome.set_aside != was_set_aside else changed
        _derive(workspace, {(one.image_id, id) for one in affected for id in (one.category_id, one.other_id) if id})
    return outcome


def record_decision(workspace: Workspace, reviewer: str, image_id: int, category_id: int, keep: bool) -> int:
    """Keep or drop one label outside any batch. Return the id by which to take it back."""
    with workspace.transaction():
        if not _is_candidate(workspace, image_id, category_id):
            raise UsageError("That image is not in that category.")
        answer = _insert(workspace, image_id, category_id, keep, reviewer, "browse", None, None)
        _derive(workspace, [(image_id, category_id)])
    return answer


def withdraw_decision(workspace: Workspace, answer: int) -> None:
    with workspace.transaction():
        statement = "DELETE FROM answers WHERE id = ? AND batch_id IS NULL RETURNING image_id, category_id"
        _derive(workspace, workspace.db.execute(statement, (answer,)).fetchall())


def answers_by_reviewer(workspace: Workspace) -> dict[str, int]:
    """The answers that count."""
    return dict(workspace.db.execute("SELECT reviewer, count(*) FROM counted_answers GROUP BY 1 ORDER BY 2 DESC, 1"))


def batches_set_aside(workspace: Workspace) -> int:
    return int(workspace.db.execute("SELECT count(*) FROM batches WHERE set_aside").fetchone()[0])


def _mark(task: str, questions: Sequence[Question]) -> Outcome:
    """A batch is set aside as soon as it can no longer pass, so that leaving it unfinished saves nothing."""
    controls = [question for question in questions if question.expected]
    missed = sum(control.choice not in (control.expected, None) for control in controls)
    right = sum(control.choice == control.expected for control in controls)
    failed = len(controls) - missed < PASS_MARK * len(controls)
    return Outcome(task, all(question.choice for question in questions), failed, len(controls), right)


def _insert(
    workspace: Workspace,
    image_id: int,
    category_id: int,
    yes: bool,
    reviewer: str,
    task: str,
    batch: int | None,
    position: int | None,
) -> int:
    row = image_id, category_id, yes, reviewer, task, batch, position, int(time.time())
    return int(workspace.db.execute("INSERT INTO answers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0)


def _derive(workspace: Workspace, labels: Iterable[tuple[int, int]]) -> None:
    """Make the latest answer that counts the person's verdict."""
    db = workspace.db
    for label in labels:
        latest = db.execute(
            "SELECT yes FROM counted_answers WHERE (image_id, category_id) = (?, ?) ORDER BY id DESC LIMIT 1", label
        ).fetchone()
        if latest is None:
            withdraw_opinions(workspace, "person", [label])
            moved = "DELETE FROM moves WHERE (image_id, category_id) = (?, ?) RETURNING origin_id, category_id"
            rows = db.execute(moved, label).fetchall()
            db.executemany("DELETE FROM candidates WHERE (origin_id, category_id) = (?, ?)", rows)
            continue
        if latest[0] and not _is_candidate(workspace, *label):
            _move(workspace, *label)
        record_opinions(workspace, [(*label, Opinion("person", bool(latest[0]), "" if latest[0] else DOES_NOT_BELONG))])
    settle(workspace)


def _is_candidate(workspace: Workspace, image_id: int, category_id: int) -> bool:
    statement = "SELECT 1 FROM candidates WHERE (image_id, category_id) = (?, ?)"
    return bool(workspace.db.execute(statement, (image_id, category_id)).fetchone())


def _move(workspace: Workspace, image_id: int, category_id: int) -> None:
    statement = "SELECT origin_id FROM candidates WHERE image_id = ? ORDER BY origin_id LIMIT 1"
    for (origin_id,) in workspace.db.execute(statement, (image_id,)).fetchall():
        enter_candidates(workspace, [(origin_id, category_id, None)])
        workspace.db.execute("INSERT OR REPLACE INTO moves VALUES (?, ?, ?)", (image_id, category_id, origin_id))
