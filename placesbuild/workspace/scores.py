"""The labels that screening judges, and the scores that it gives them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from placesbuild.imaging.measurement import Measurement
from placesbuild.imaging.refs import FileRef
from placesbuild.workspace.catalogue import Workspace
from placesbuild.workspace.reading import MEASUREMENT
from placesbuild.workspace.rules import Opinion
from placesbuild.workspace.verdicts import record_opinions, settle, withdraw_opinions

SCREENED_WITH = "screened_with"
"""The setting that holds the last screening's options, as JSON."""

# All that an opinion could keep or reject. Opinions do not change this set, so screening twice gives one result.
_JUDGED = "(status = 'kept' OR judge != 'rule' OR copy_of IS NOT NULL) AND candidates.image_id IS NOT NULL"
_COLUMNS = f"images.id, coalesce(group_id, images.id), category_id, {MEASUREMENT}"


class Label(NamedTuple):
    """An image in a category. It is a Picture."""

    image_id: int
    group: int
    category_id: int
    measurement: Measurement
    ref: FileRef


class Score(NamedTuple):
    image_id: int
    category_id: int
    chance: float
    doubt: float
    rival_id: int | None
    opinion: Opinion | None


def _label(workspace: Workspace, row: Sequence[Any]) -> Label:
    measurement = Measurement._make(row[3:])
    return Label(row[0], row[1], row[2], measurement, FileRef(workspace.store.path(measurement)))


def sampled_labels(workspace: Workspace, per_category: int) -> list[Label]:
    """Each category's lowest digests: a random sample that owes nothing to the order of arrival."""
    rows = workspace.db.execute(
        f"""SELECT DISTINCT {_COLUMNS} FROM (
                SELECT image_id, category_id, dense_rank() OVER (PARTITION BY category_id ORDER BY digest) AS place
                FROM candidates JOIN images ON images.id = image_id WHERE {_JUDGED}
            ) JOIN images ON images.id = image_id WHERE place <= ?""",
        (per_category,),
    )
    return [_label(workspace, row) for row in rows]


def answered_labels(workspace: Workspace, limit: int) -> dict[Label, bool]:
    """People's verdicts, lowest digests first."""
    rows = workspace.db.execute(
        f"""SELECT keep, {_COLUMNS} FROM verdicts JOIN images ON images.id = image_id
            WHERE judge = 'person' ORDER BY digest LIMIT ?""",
        (limit,),
    )
    return {_label(workspace, row[1:]): bool(row[0]) for row in rows}


def count_labels(workspace: Workspace) -> int:
    statement = f"SELECT count(*) FROM (SELECT DISTINCT image_id, category_id FROM candidates WHERE {_JUDGED})"
    return int(workspace.db.execute(statement).fetchone()[0])


def label_blocks(workspace: Workspace, images: int) -> Iterator[list[Label]]:
    """Every label, that many images at a time. The catalogue may be written between blocks."""
    (last,) = workspace.db.execute("SELECT coalesce(max(id), 0) FROM images").fetchone()
    for start in range(0, last + 1, images):
        rows = workspace.db.execute(
            f"""SELECT DISTINCT {_COLUMNS} FROM candidates JOIN images ON images.id = image_id
                WHERE image_id BETWEEN ? AND ? AND {_JUDGED}""",
            (start, start + images - 1),
        ).fetchall()
        if rows:
            yield [_label(workspace, row) for row in rows]


def record_scores(workspace: Workspace, scores: Sequence[Score]) -> None:
    """Store a block's scores, and settle the images about which the model has changed its mind."""
    ids = [score.image_id for score in scores]
    with workspace.transaction():
        workspace.db.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?, ?, ?, ?)", (row[:5] for row in scores))
        rows = workspace.db.execute(
            """SELECT image_id, category_id, keep, reason FROM verdicts
               WHERE judge = 'model' AND image_id BETWEEN ? AND ?""",
            (min(ids), max(ids)),
        )
        before = {(image, category): Opinion("model", bool(keep), reason) for image, category, keep, reason in rows}
        changed = [row for row in scores if row.opinion != before.get((row.image_id, row.category_id))]
        record_opinions(workspace, [(row.image_id, row.category_id, row.opinion) for row in changed if row.opinion])
        withdraw_opinions(workspace, "model", [(row.image_id, row.category_id) for row in changed if not row.opinion])
        settle(workspace)


def forget_screening(workspace: Workspace) -> int:
    """Return how many candidates the model had rejected."""
    statement = "SELECT count(*) FROM candidates WHERE status = 'rejected' AND judge = 'model'"
    (rejected,) = workspace.db.execute(statement).fetchone()
    with workspace.transaction():
        withdraw_opinions(workspace, "model")
        workspace.db.execute("DELETE FROM scores")
        workspace.db.execute("DELETE FROM settings WHERE name = ?", (SCREENED_WITH,))
    settle(workspace)
    return int(rejected)


def rejections(workspace: Workspace) -> list[tuple[int, str, int]]:
    """Category id, reason and count of the labels that stand rejected by the model."""
    return workspace.db.execute(
        """SELECT category_id, reason, count(DISTINCT image_id) FROM candidates
           WHERE status = 'rejected' AND judge = 'model' GROUP BY 1, 2 ORDER BY 1, 2"""
    ).fetchall()


def sampled_outcomes(workspace: Workspace, per_category: int) -> list[tuple[Label, str]]:
    """A random sample of what is kept or was rejected by the model, each with its reason: empty if it is kept."""
    rows = workspace.db.execute(
        f"""SELECT DISTINCT reason, {_COLUMNS} FROM (
                SELECT image_id, category_id, reason,
                    dense_rank() OVER (PARTITION BY category_id ORDER BY digest) AS place
                FROM candidates JOIN images ON images.id = image_id
                WHERE status = 'kept' OR (status = 'rejected' AND judge = 'model')
            ) JOIN images ON images.id = image_id WHERE place <= ? ORDER BY digest, category_id""",
        (per_category,),
    )
    return [(_label(workspace, row[1:]), row[0]) for row in rows]
