"""Paging through the pool, and parting images that were wrongly taken for copies."""

from typing import NamedTuple

from placesbuild.errors import UsageError
from placesbuild.workspace.catalogue import Workspace
from placesbuild.workspace.pool import unsettle
from placesbuild.workspace.verdicts import settle


class Filter(NamedTuple):
    """None lets everything through."""

    category: int | None = None
    status: str | None = None
    reason: str | None = None
    query: int | None = None
    group: int | None = None
    origin: int | None = None
    copies: bool = False
    """Only images that have copies, group by group."""


class Entry(NamedTuple):
    group: int | None
    origin_id: int
    category_id: int
    image_id: int
    status: str
    reason: str
    judge: str
    copy_of: int | None
    location: str
    title: str
    width: int
    height: int
    query: str | None
    chance: float | None
    rival_id: int | None
    reviewer: str | None


_CONDITIONS = {
    "category": "candidates.category_id = :category",
    "status": "status = :status",
    "reason": "candidates.reason = :reason",
    "query": """EXISTS (SELECT 1 FROM hits JOIN queries AS asked ON asked.id = hits.query_id
        WHERE hits.origin_id = candidates.origin_id AND asked.id = :query
            AND asked.category_id = candidates.category_id)""",
    "group": "group_id = :group",
    "origin": "candidates.origin_id = :origin",
    "copies": "group_id IS NOT NULL",
}


def browse(workspace: Workspace, chosen: Filter, after: tuple[int, int, int], limit: int) -> list[Entry]:
    """The stored candidates that follow `after`, the first three fields of the last page's last entry."""
    conditions = [_CONDITIONS[name] for name, value in chosen._asdict().items() if value]
    order, start = "candidates.origin_id, candidates.category_id", ":after_origin, :after_category"
    if chosen.copies:
        order, start = f"group_id, {order}", f":after_group, {start}"
    rows = workspace.db.execute(
        f"""SELECT group_id, candidates.origin_id, candidates.category_id, images.id, status, candidates.reason,
                judge, copy_of, location, title, width, height, queries.text, chance, rival_id,
                (SELECT reviewer FROM counted_answers
                 WHERE (image_id, category_id) = (images.id, candidates.category_id) ORDER BY id DESC LIMIT 1)
            FROM candidates JOIN images ON images.id = candidates.image_id
            CROSS JOIN origins ON origins.id = candidates.origin_id
            LEFT JOIN queries ON queries.id = query_id
            LEFT JOIN scores ON (scores.image_id, scores.category_id) = (images.id, candidates.category_id)
            WHERE {" AND ".join([f"({order}) > ({start})", *conditions])} ORDER BY {order} LIMIT :limit""",
        chosen._asdict()
        | dict(zip(("after_group", "after_origin", "after_category"), after, strict=True))
        | {"limit": limit},
    )
    return [Entry._make(row) for row in rows]


def queries_of(workspace: Workspace, category: int | None, limit: int) -> list[tuple[int, str, str]]:
    """Id, source and text of the queries that brought the most."""
    return workspace.db.execute(
        """SELECT id, source, text FROM queries WHERE results AND (?1 IS NULL OR category_id = ?1)
           ORDER BY found DESC, id LIMIT ?2""",
        (category, limit),
    ).fetchall()


def set_apart(workspace: Workspace, reviewer: str, one: int, other: int, apart: bool) -> None:
    """Say that two images are different photographs, or take that back."""
    pair = min(one, other), max(one, other)
    with workspace.transaction():
        if not workspace.db.execute(
            "UPDATE copies SET same = ? WHERE (first, second) = (?, ?)", (not apart, *pair)
        ).rowcount:
            raise UsageError("Those two images were never taken for copies.")
        workspace.db.execute("DELETE FROM partings WHERE (first, second) = (?, ?)", pair)
        if apart:
            workspace.db.execute("INSERT INTO partings VALUES (?, ?, ?)", (*pair, reviewer))
        unsettle(workspace, pair)
        settle(workspace)
