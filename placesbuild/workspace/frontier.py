"""The queue of URLs to download, and the pauses that hosts and sources have asked for."""

import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from placesbuild.workspace.catalogue import Workspace, json_list


class Due(NamedTuple):
    origin_id: int
    url: str
    expected_digest: bytes | None


def begin_crawl(workspace: Workspace) -> int:
    """Number this crawl. What fails in it is due in the next."""
    with workspace.transaction():
        number = int(workspace.setting("crawls", 0)) + 1
        workspace.remember("crawls", number)
        workspace.db.execute("DELETE FROM pauses WHERE until < ?", (time.time(),))
    return number


def make_due(workspace: Workspace, origin_ids: Iterable[int]) -> int:
    """Queue those that have never been fetched."""
    return workspace.db.execute(
        """UPDATE origins SET due = 0
           WHERE id IN (SELECT value FROM json_each(?)) AND state = 'pending' AND due IS NULL""",
        (json_list(origin_ids),),
    ).rowcount


def requeue(workspace: Workspace, state: str, reason: str | None = None) -> None:
    """Queue the URLs that ended in this state, for any reason or for one."""
    condition = "= ?1 AND (?2 IS NULL OR reason = ?2)"
    # The counts say at once whether a scan of every origin can find anything.
    if workspace.db.execute(
        f"SELECT 1 FROM tallies WHERE candidates AND status {condition}", (state, reason)
    ).fetchone():
        workspace.db.execute(
            f"UPDATE origins SET due = 0 WHERE host IS NOT NULL AND state {condition}", (state, reason)
        )


def count_due(workspace: Workspace, crawl: int) -> int:
    return int(workspace.db.execute("SELECT count(*) FROM origins WHERE due <= ?", (crawl,)).fetchone()[0])


def count_due_at(workspace: Workspace, crawl: int, host: str) -> int:
    row = workspace.db.execute("SELECT count(*) FROM origins WHERE host = ? AND due <= ?", (host, crawl)).fetchone()
    return int(row[0])


def next_host(workspace: Workspace, crawl: int, after: str) -> str | None:
    """Walk the hosts that have work, in order, without visiting their rows."""
    row = workspace.db.execute(
        "SELECT host FROM origins WHERE host > ? AND due <= ? ORDER BY host LIMIT 1", (after, crawl)
    ).fetchone()
    return row and str(row[0])


def due_at(workspace: Workspace, crawl: int, host: str, taken: Iterable[int], limit: int) -> list[Due]:
    rows = workspace.db.execute(
        """SELECT id, location, expected_digest FROM origins
           WHERE host = ? AND due <= ? AND id NOT IN (SELECT value FROM json_each(?)) ORDER BY due, id LIMIT ?""",
        (host, crawl, json_list(taken), limit),
    )
    return list(map(Due._make, rows))


def pauses(workspace: Workspace) -> dict[str, float]:
    return dict(workspace.db.execute("SELECT name, until FROM pauses WHERE until > ?", (time.time(),)))


def record_pauses(workspace: Workspace, until: Mapping[str, float]) -> None:
    workspace.db.executemany("INSERT OR REPLACE INTO pauses VALUES (?, ?)", until.items())
