"""What `split` reads from the catalogue, as arrays, and the assignments that it leaves there."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from placesbuild.provenance import Credit
from placesbuild.workspace.catalogue import Workspace, json_list

UNASSIGNED = -1
JUDGES = ("person", "model", "rule")
_ROWS_PER_INSERT = 500_000

Ids = NDArray[np.int64]
Splits = NDArray[np.int8]
"""0 for train, 1 for val, 2 for test, or UNASSIGNED."""


class Images(NamedTuple):
    """Every stored image, in arrays that are indexed by its id."""

    fingerprint: NDArray[np.uint64]
    """The first 64 bits of the digest."""
    group: Ids
    """The image's own id where it has no copy."""


class Kept(NamedTuple):
    """The kept images of one category."""

    ids: Ids
    judges: NDArray[np.int8]
    """Positions in JUDGES."""


class Described(NamedTuple):
    digest: bytes
    format: str
    width: int
    height: int
    judge: str
    location: str
    url: str
    """Empty for an image that was only ever added from a file."""
    checksum: bytes
    """Of the bytes as they came."""
    source: str
    adjective: str
    credit: Credit


def _table(workspace: Workspace, types: str, query: str, *parameters: object) -> list[NDArray[Any]]:
    rows = np.fromiter(workspace.db.execute(query, parameters), np.dtype(types))
    return [rows[name] for name in rows.dtype.names or ()]


def _by_id(workspace: Workspace, ids: Ids, values: NDArray[Any], absent: int) -> NDArray[Any]:
    (highest,) = workspace.db.execute("SELECT coalesce(max(id), 0) FROM images").fetchone()
    spread = np.full(highest + 1, absent, values.dtype)
    spread[ids] = values
    return spread


def load_images(workspace: Workspace) -> Images:
    query = "SELECT id, substr(digest, 1, 8), coalesce(group_id, id) FROM images"
    ids, starts, groups = _table(workspace, "i8,S8,i8", query)
    return Images(_by_id(workspace, ids, starts.view(">u8").astype(np.uint64), 0), _by_id(workspace, ids, groups, 0))


def load_kept(workspace: Workspace, category_ids: Iterable[int]) -> Kept:
    query = """SELECT image_id, CASE judge WHEN 'person' THEN 0 WHEN 'model' THEN 1 ELSE 2 END FROM candidates
               WHERE status = 'kept' AND category_id IN (SELECT value FROM json_each(?))"""
    return Kept(*_table(workspace, "i8,i1", query, json_list(category_ids)))


def load_assignments(workspace: Workspace) -> Splits:
    ids, splits = _table(workspace, "i8,i1", "SELECT image_id, split FROM assignments")
    return _by_id(workspace, ids, splits, UNASSIGNED)


def load_has_url(workspace: Workspace) -> NDArray[np.bool_]:
    ids, flags = _table(workspace, "i8,?", "SELECT image_id, 1 FROM origins WHERE host NOTNULL AND image_id NOTNULL")
    return _by_id(workspace, ids, flags, False)


def load_successors(workspace: Workspace, image_ids: Ids) -> Ids:
    """The kept images in whose favour these were dropped as copies."""
    query = "SELECT copy_of, 1 FROM candidates WHERE image_id IN (SELECT value FROM json_each(?)) AND copy_of NOTNULL"
    return _table(workspace, "i8,?", query, json_list(image_ids.tolist()))[0]


def find_by_checksum(workspace: Workspace, listed: Iterable[tuple[bytes, int]]) -> Splits:
    """Give the split of each (SHA-256, split) pair to the image that is stored, or that came, with that checksum."""
    workspace.db.execute("CREATE TEMP TABLE listed (digest BLOB PRIMARY KEY, split INTEGER) WITHOUT ROWID")
    with workspace.transaction():
        workspace.db.executemany("INSERT OR REPLACE INTO listed VALUES (?, ?)", listed)
    query = """SELECT id, split FROM listed JOIN images USING (digest) UNION ALL
               SELECT image_id, split FROM origins CROSS JOIN listed ON digest = received_digest"""
    ids, splits = _table(workspace, "i8,i1", query)
    workspace.db.execute("DROP TABLE listed")
    return _by_id(workspace, ids, splits, UNASSIGNED)


def record_assignments(workspace: Workspace, splits: Splits, *, afresh: bool) -> None:
    """Store the splits of the images that have one. `afresh` forgets all earlier ones."""
    ids = np.flatnonzero(splits != UNASSIGNED)
    with workspace.transaction():
        if afresh:
            workspace.db.execute("DELETE FROM assignments")
        for start in range(0, len(ids), _ROWS_PER_INSERT):
            some = ids[start : start + _ROWS_PER_INSERT]
            workspace.db.execute(
                "INSERT OR IGNORE INTO assignments SELECT value / 4, value % 4 FROM json_each(?)",
                (json_list((4 * some + splits[some]).tolist()),),
            )


def describe_images(workspace: Workspace, image_ids: list[int]) -> Iterator[Described]:
    """Kept images, in this order. An added file borrows the URL and credit of a download with the same bytes."""
    rows = workspace.db.execute(
        """SELECT digest, format, width, height, judge, location, iif(host IS NULL, '', location),
               coalesce(received_digest, digest), coalesce(source, ''), coalesce(adjective, ''),
               page, title, author, license, license_url
           FROM json_each(?) AS wanted
           CROSS JOIN images ON images.id = wanted.value
           CROSS JOIN candidates AS kept INDEXED BY candidates_by_image
               ON kept.image_id = images.id AND kept.status = 'kept'
           CROSS JOIN origins ON origins.id = (
               SELECT id FROM (
                   SELECT id, host, license, location, id != kept.origin_id AS other
                   FROM candidates CROSS JOIN origins ON id = origin_id WHERE candidates.image_id = images.id
               ) ORDER BY host IS NULL, license = '', other, location LIMIT 1)
           LEFT JOIN queries ON queries.id = kept.query_id
           ORDER BY wanted.key""",
        (json_list(image_ids),),
    )
    return (Described._make((*row[:10], Credit(*row[10:]))) for row in rows)
