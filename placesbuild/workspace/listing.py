"""`list`: a row for each candidate or added file in each category."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from placesbuild.categories import category_key
from placesbuild.errors import UsageError
from placesbuild.imaging.measurement import phash_text
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.summary import STATUSES


class Listed(NamedTuple):
    """Fields that do not apply, such as the size of a failed download, are None."""

    origin: str
    category: str
    status: str
    reason: str
    width: int | None
    height: int | None
    phash: str | None
    group: str | None
    license: str
    judge: str
    sha256: str | None
    copy_of: str | None
    file: str | None
    source: str | None
    query: str | None
    rank: int | None
    other_queries: str | None
    page: str
    title: str
    author: str
    license_url: str
    fetched_at: str | None


_ROWS = """
    SELECT location, categories.name, status, candidates.reason, images.width, images.height, images.phash,
        nullif(lower(hex(substr(coalesce(leader.digest, images.digest), 1, 8))), ''), license, judge,
        images.digest, nullif(lower(hex(keeper.digest)), ''), images.format,
        first.source, first.text, candidates.rank,
        (SELECT group_concat(source || ': ' || text, '; ') FROM hits JOIN queries ON queries.id = hits.query_id
         WHERE hits.origin_id = origins.id AND queries.category_id = categories.id AND queries.id != first.id),
        page, title, author, license_url, fetched_at
    FROM candidates
    CROSS JOIN categories ON categories.id = candidates.category_id
    CROSS JOIN origins ON origins.id = candidates.origin_id
    LEFT JOIN images ON images.id = candidates.image_id
    LEFT JOIN images AS leader ON leader.id = images.group_id
    LEFT JOIN images AS keeper ON keeper.id = copy_of
    LEFT JOIN queries AS first ON first.id = candidates.query_id
    WHERE (?1 IS NULL OR status = ?1) AND (?2 IS NULL OR key = ?2)
    ORDER BY candidates.origin_id, candidates.category_id
"""


def list_candidates(
    workspace: Path | str, *, status: str | None = None, category: str | None = None
) -> Iterator[Listed]:
    """Stream the catalogue in the order in which its origins were found."""
    status = status and status.lower()
    if status is not None and status not in STATUSES:
        raise UsageError(f"'{status}' is not a status; choose from {', '.join(STATUSES)}.")
    with open_workspace(workspace) as opened:
        key = category and category_key(category)
        if key and not opened.db.execute("SELECT 1 FROM categories WHERE key = ?", (key,)).fetchone():
            raise UsageError(f"{opened.path} has no category '{category}'.")
        for row in opened.db.execute(_ROWS, (status, key)):
            listed = list(row)
            if digest := row[10]:
                listed[6], listed[10] = phash_text(row[6]), digest.hex()
                listed[12] = opened.store.relative_path(digest, row[12])
            if row[-1]:
                listed[-1] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(row[-1]))
            yield Listed._make(listed)
