"""What `check` needs of the catalogue."""

from collections.abc import Iterator, Sequence

from placesbuild.workspace.catalogue import Workspace, json_list
from placesbuild.workspace.pool import unsettle

_IN_USE = "FROM images WHERE id IN (SELECT image_id FROM origins)"


def catalogue_faults(workspace: Workspace) -> list[str]:
    return [row[0] for row in workspace.db.execute("PRAGMA quick_check(5)") if row[0] != "ok"]


def count_files(workspace: Workspace) -> int:
    return int(workspace.db.execute(f"SELECT count(*) {_IN_USE}").fetchone()[0])


def expected_files(workspace: Workspace) -> Iterator[tuple[int, bytes, str]]:
    """Id, digest and format."""
    return workspace.db.execute(f"SELECT id, digest, format {_IN_USE}")


def fetch_again(workspace: Workspace, image_ids: Sequence[int]) -> tuple[int, int]:
    """Make these images' candidates pending, and return how many URLs and added files can bring them back.

    Each origin still names its image, so that `check` reports the damage until it is mended.
    """
    ids = json_list(image_ids)
    with workspace.transaction():
        hosts = workspace.db.execute(
            """UPDATE origins SET state = 'pending', stamp = NULL, due = iif(host IS NULL, NULL, 0)
               WHERE image_id IN (SELECT value FROM json_each(?)) RETURNING host""",
            (ids,),
        ).fetchall()
        workspace.db.execute(
            """UPDATE candidates SET image_id = NULL, status = 'pending', reason = '', judge = 'rule', copy_of = NULL
               WHERE image_id IN (SELECT value FROM json_each(?))""",
            (ids,),
        )
        unsettle(workspace, image_ids)
    added = hosts.count((None,))
    return len(hosts) - added, added
