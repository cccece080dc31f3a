"""Which searches found each kept photograph."""

from collections.abc import Iterator
from typing import NamedTuple

from placesbuild.workspace.catalogue import Workspace


class Find(NamedTuple):
    digest: bytes
    source: str
    adjective: str
    """Empty for the bare category name."""


def finds(workspace: Workspace, category: str) -> Iterator[Find]:
    """Every query that returned one of the category's kept images or a copy of it, and not only the first."""
    rows = workspace.db.execute(
        """SELECT digest, source, adjective FROM candidates AS kept
           CROSS JOIN images ON images.id = kept.image_id
           CROSS JOIN candidates AS found INDEXED BY candidates_by_image ON found.image_id IN (
               SELECT images.id UNION SELECT id FROM images AS copy WHERE group_id = images.group_id)
           CROSS JOIN hits ON hits.origin_id = found.origin_id
           CROSS JOIN queries ON queries.id = hits.query_id AND queries.category_id = kept.category_id
           WHERE kept.status = 'kept' AND kept.category_id = (SELECT id FROM categories WHERE name = ?)
               AND found.category_id = kept.category_id AND (found.status = 'kept' OR found.status = 'duplicate')
               AND coalesce(found.copy_of, found.image_id) = images.id""",
        (category,),
    )
    return map(Find._make, rows)
