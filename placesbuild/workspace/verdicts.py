"""Storing what models and people say, and deriving each candidate's status from all that is known."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from placesbuild.imaging.measurement import Measurement
from placesbuild.workspace.catalogue import Workspace, json_list
from placesbuild.workspace.pool import unsettle
from placesbuild.workspace.reading import MEASUREMENT
from placesbuild.workspace.rules import Candidate, Opinion, PoolImage, decide

_BATCH = 5000


def record_opinions(workspace: Workspace, opinions: Sequence[tuple[int, int, Opinion]]) -> None:
    """Store (image id, category id, opinion) rows, each in place of the same judge's last. Then `settle`."""
    with workspace.transaction():
        workspace.db.executemany(
            "INSERT OR REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?)",
            ((image_id, category_id, *opinion) for image_id, category_id, opinion in opinions),
        )
        unsettle(workspace, (image_id for image_id, _, _ in opinions))


def withdraw_opinions(workspace: Workspace, judge: str, labels: Iterable[tuple[int, int]] | None = None) -> None:
    """Forget what a judge said of these (image id, category id) pairs, or of everything. Then `settle`."""
    with workspace.transaction():
        if labels is None:
            workspace.db.execute(
                "INSERT OR IGNORE INTO unsettled SELECT image_id FROM verdicts WHERE judge = ?", (judge,)
            )
            workspace.db.execute("DELETE FROM verdicts WHERE judge = ?", (judge,))
            return
        rows = [(*label, judge) for label in labels]
        workspace.db.executemany("DELETE FROM verdicts WHERE (image_id, category_id, judge) = (?, ?, ?)", rows)
        unsettle(workspace, (row[0] for row in rows))


def settle(workspace: Workspace) -> None:
    """Bring groups and candidates up to date for every image that has changed, and for its copies."""
    while batch := [row[0] for row in workspace.db.execute("SELECT image_id FROM unsettled LIMIT ?", (_BATCH,))]:
        with workspace.transaction():
            _settle_batch(workspace, batch)


def _settle_batch(workspace: Workspace, image_ids: list[int]) -> None:
    matches = linked_copies(workspace, image_ids)
    ids = json_list(matches.keys() | image_ids)
    images, min_size = _load(workspace, ids), workspace.min_size
    group_ids, verdicts = [], []
    for members in components(image_ids, matches):
        group = {member: images[member] for member in members}
        leader = min(group, key=lambda member: group[member].measurement.digest) if len(group) > 1 else None
        group_ids += [(leader, member) for member in members]
        verdicts += [(*verdict, *candidate[:2]) for candidate, verdict in decide(group, matches, min_size)]
    workspace.db.executemany("UPDATE images SET group_id = ?1 WHERE id = ?2 AND group_id IS NOT ?1", group_ids)
    workspace.db.executemany(
        """UPDATE candidates SET (status, reason, judge, copy_of) = (?1, ?2, ?3, ?4)
           WHERE origin_id = ?5 AND category_id = ?6 AND (status, reason, judge, copy_of) IS NOT (?1, ?2, ?3, ?4)""",
        verdicts,
    )
    workspace.db.execute("DELETE FROM unsettled WHERE image_id IN (SELECT value FROM json_each(?))", (ids,))


def linked_copies(workspace: Workspace, image_ids: Iterable[int]) -> dict[int, set[int]]:
    """Which image matches which, throughout the groups of these images."""
    matches: dict[int, set[int]] = defaultdict(set)
    edge, seen = set(image_ids), set[int]()
    while edge:
        seen |= edge
        pairs = workspace.db.execute(
            """SELECT first, second FROM copies WHERE same AND first IN (SELECT value FROM json_each(?1))
               UNION ALL
               SELECT first, second FROM copies WHERE same AND second IN (SELECT value FROM json_each(?1))""",
            (json_list(edge),),
        ).fetchall()
        for first, second in pairs:
            matches[first].add(second)
            matches[second].add(first)
        edge = {member for pair in pairs for member in pair} - seen
    return dict(matches)


def components(starts: Iterable[int], matches: Mapping[int, set[int]]) -> Iterator[list[int]]:
    """The group of each start, once."""
    seen: set[int] = set()
    for start in starts:
        if start not in seen:
            seen.add(start)
            members = [start]
            for member in members:
                fresh = [other for other in matches.get(member, ()) if other not in seen]
                seen.update(fresh)
                members += fresh
            yield members


def _load(workspace: Workspace, ids: str) -> dict[int, PoolImage]:
    chosen = "IN (SELECT value FROM json_each(?))"
    images = {
        row[0]: PoolImage(Measurement._make(row[3:]), row[1], row[2], [], {})
        for row in workspace.db.execute(
            f"SELECT id, received_pixels, found_in, {MEASUREMENT} FROM images WHERE id {chosen}", (ids,)
        )
    }
    for row in workspace.db.execute(
        f"""SELECT candidates.image_id, origin_id, category_id, key, location, host FROM candidates
            JOIN origins ON origins.id = origin_id JOIN categories ON categories.id = category_id
            WHERE candidates.image_id {chosen}""",
        (ids,),
    ):
        images[row[0]].candidates.append(Candidate._make(row[1:]))
    for image_id, category_id, judge, keep, reason in workspace.db.execute(
        f"SELECT image_id, category_id, judge, keep, reason FROM verdicts WHERE image_id {chosen}", (ids,)
    ):
        images[image_id].opinions.setdefault(category_id, []).append(Opinion(judge, bool(keep), reason))
    return images
