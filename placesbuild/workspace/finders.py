"""Which searches found each kept photograph."""

from collections.abc import Iterator
from typing import NamedTuple

from placesbuild.workspace.catalogue import Workspace


class Find(NamedTuple):
    digest: bytes
    category: str
    source: str
    adjective: str
    """Empty for the bare category name."""


def finds(workspace: Workspace) -> Iterator[Find]:
    """Every query that returned an image or a copy of it, and not only the first."""
    rows = workspace.db.execute(
        """SELECT digest, categories.name, source, adjective
           FROM candidates JOIN hits USING (origin_id)
           JOIN queries ON queries.id = hits.query_id AND queries.category_id = candidates.category_id
           JOIN categories ON categories.id = candidates.category_id
           JOIN images ON images.id = coalesce(copy_of, image_id)
           WHERE status IN ('kept', 'duplicate')"""
    )
    return map(Find._make, rows)
