"""What `check` needs of the catalogue."""

from collections.abc import Iterable, Iterator

from placesbuild.workspace.catalogue import Workspace
from placesbuild.workspace.pool import follow_origins

_ORIGINS_AT_ONCE = 100_000


def catalogue_faults(workspace: Workspace) -> list[str]:
    return [row[0] for row in workspace.db.execute("PRAGMA quick_check(5)") if row[0] != "ok"]


def count_files(workspace: Workspace) -> int:
    return int(workspace.db.execute("SELECT count(DISTINCT image_id) FROM origins").fetchone()[0])


def expected_files(workspace: Workspace) -> Iterator[tuple[int, bytes, str]]:
    """Id, digest and format."""
    return workspace.db.execute("SELECT id, digest, format FROM images WHERE id IN (SELECT image_id FROM origins)")


def record_damage(workspace: Workspace, image_ids: Iterable[int]) -> tuple[int, int, int]:
    """Make these images' candidates pending, and bring back those of images that are whole again. Then `settle`.

    Return how many URLs and added files can mend the damage, and how many origins were brought back. A pending origin
    still names its image, so a disk that was only unmounted, or a file put back from a backup, loses nothing.
    """
    db = workspace.db
    db.execute("CREATE TEMP TABLE damaged (id INTEGER PRIMARY KEY)")
    with workspace.transaction():
        db.executemany("INSERT INTO damaged VALUES (?)", zip(image_ids))
    (last,), restored = db.execute("SELECT coalesce(max(id), 0) FROM origins").fetchone(), 0
    for start in range(0, last + 1, _ORIGINS_AT_ONCE):
        with workspace.transaction():
            changed = db.execute(
                """UPDATE origins SET state = iif(state = 'stored', 'pending', 'stored'), stamp = NULL,
                       due = iif(state = 'stored' AND host NOTNULL, 0, NULL)
                   WHERE id >= ?1 AND id < ?1 + ?2 AND image_id NOTNULL AND (state = 'stored') = (image_id IN damaged)
                   RETURNING id, state""",
                (start, _ORIGINS_AT_ONCE),
            ).fetchall()
            follow_origins(workspace, [id for id, _ in changed])
        restored += sum(state == "stored" for _, state in changed)
    urls, origins = db.execute("SELECT count(host), count(*) FROM origins WHERE image_id IN damaged").fetchone()
    db.execute("DROP TABLE damaged")
    return urls, origins - urls, restored
