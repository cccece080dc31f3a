"""Writing categories, origins and images into the catalogue."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from placesbuild.categories import Category, category_key
from placesbuild.errors import UsageError
from placesbuild.imaging.measurement import Measurement
from placesbuild.provenance import Credit
from placesbuild.workspace.catalogue import Workspace, json_list


class Outcome(NamedTuple):
    """What came of fetching or reading one origin."""

    origin_id: int
    state: str
    """`stored`, `failed` or `rejected`."""
    reason: str = ""
    image: Measurement | None = None
    received: Measurement | None = None
    """Of the bytes that came, where a smaller file was stored."""
    due: int | None = None
    """The crawl that should try again."""
    stamp: str | None = None


class NewOrigin(NamedTuple):
    location: str
    credit: Credit
    host: str | None = None
    expected_digest: bytes | None = None


def enter_category(workspace: Workspace, category: Category, *, redefine: bool = False) -> int:
    """Return the category's id. Its name stays as first spelled; `redefine` replaces the rest."""
    row = workspace.db.execute(
        """INSERT INTO categories (key, name, phrase, definition, indoor) VALUES (?1, ?2, ?3, ?4, ?5)
           ON CONFLICT DO UPDATE SET phrase = iif(?6, ?3, phrase), indoor = coalesce(iif(?6, ?5, NULL), indoor),
               definition = iif(?6 AND ?4 != '', ?4, definition)
           RETURNING id""",
        (
            category_key(category.name),
            category.name,
            category.phrase,
            category.definition,
            category.indoor,
            redefine,
        ),
    ).fetchall()
    return int(row[0][0])


def enter_origins(workspace: Workspace, origins: Sequence[NewOrigin]) -> list[int]:
    """Return each origin's id. One that is known keeps its credit, unless that lacked a licence."""
    workspace.db.executemany(
        """INSERT INTO origins (location, host, expected_digest, page, title, author, license, license_url)
           VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
           ON CONFLICT DO UPDATE SET (page, title, author, license, license_url) = (?4, ?5, ?6, ?7, ?8)
               WHERE license = '' AND ?7 != ''""",
        (
            (
                location,
                host,
                digest,
                credit.page,
                credit.title,
                credit.author,
                credit.license,
                credit.license_url,
            )
            for location, credit, host, digest in origins
        ),
    )
    ids = dict(
        workspace.db.execute(
            "SELECT location, id FROM origins WHERE location IN (SELECT value FROM json_each(?))",
            (json_list(origin.location for origin in origins),),
        )
    )
    return [ids[origin.location] for origin in origins]


def enter_candidates(
    workspace: Workspace,
    labels: Sequence[tuple[int, int, int | None]],
    *,
    query_id: int | None = None,
    addition_id: int | None = None,
) -> None:
    """Enter (origin id, category id, rank) rows. An origin that is already fetched brings its outcome."""
    workspace.db.executemany(
        """INSERT INTO candidates (origin_id, category_id, rank, query_id, addition_id, image_id, status, reason)
           SELECT id, ?2, ?3, ?4, ?5, iif(state = 'stored', image_id, NULL),
               iif(state = 'stored', 'pending', state), reason
           FROM origins WHERE id = ?1
           ON CONFLICT DO UPDATE SET addition_id = ?5 WHERE ?5 IS NOT NULL""",
        ((*label, query_id, addition_id) for label in labels),
    )
    _unsettle_origins(workspace, json_list(label[0] for label in labels), "AND status = 'pending'")


def record_outcomes(workspace: Workspace, outcomes: Sequence[Outcome]) -> None:
    """Store outcomes. The candidates of stored images stay pending until `settle`."""
    db, now = workspace.db, int(time.time())
    db.executemany(
        """INSERT OR IGNORE INTO images
           (digest, format, bytes, width, height, phash, contrast, flatness, received_pixels)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        (
            (*image, (received or image).width * (received or image).height)
            for _, _, _, image, received, _, _ in outcomes
            if image
        ),
    )
    db.executemany(
        """UPDATE origins SET state = ?, reason = ?, due = ?, stamp = ?, fetched_at = ?, received_digest = ?,
               image_id = (SELECT id FROM images WHERE digest = ?)
           WHERE id = ?""",
        (
            (state, reason, due, stamp, now, received and received.digest, image and image.digest, origin_id)
            for origin_id, state, reason, image, received, due, stamp in outcomes
        ),
    )
    follow_origins(workspace, (outcome.origin_id for outcome in outcomes))


def follow_origins(workspace: Workspace, ids: Iterable[int]) -> None:
    """Give these origins' candidates their origin's state and image."""
    origin_ids = json_list(ids)
    # A file that has changed or been damaged leaves its old image.
    _unsettle_origins(workspace, origin_ids)
    workspace.db.execute(
        """UPDATE candidates
           SET image_id = iif(state = 'stored', origins.image_id, NULL),
               status = iif(state = 'stored', 'pending', state), reason = origins.reason, judge = 'rule', copy_of = NULL
           FROM origins WHERE origins.id = origin_id AND origin_id IN (SELECT value FROM json_each(?))""",
        (origin_ids,),
    )
    _unsettle_origins(workspace, origin_ids)


def _unsettle_origins(workspace: Workspace, origin_ids: str, condition: str = "") -> None:
    workspace.db.execute(
        f"""INSERT OR IGNORE INTO unsettled SELECT image_id FROM candidates
            WHERE origin_id IN (SELECT value FROM json_each(?)) AND +image_id IS NOT NULL {condition}""",
        (origin_ids,),
    )


def unsettle(workspace: Workspace, image_ids: Iterable[int]) -> None:
    """Mark images for `settle`, in the transaction that changes what is known of them."""
    workspace.db.execute("INSERT OR IGNORE INTO unsettled SELECT value FROM json_each(?)", (json_list(image_ids),))


def set_min_size(workspace: Workspace, min_size: int | None) -> None:
    """Change the threshold for the whole pool; None keeps the workspace's own."""
    before = workspace.min_size
    if min_size is None or min_size == before:
        return
    if min_size < 0:
        raise UsageError(f"The minimum size cannot be negative: {min_size}.")
    with workspace.transaction():
        workspace.remember("min_size", min_size)
        workspace.db.execute(
            "INSERT OR IGNORE INTO unsettled SELECT id FROM images WHERE min(width, height) BETWEEN ? AND ? - 1",
            sorted((before, min_size)),
        )
        if min_size < before:
            # The duplicate finder passed over the images that were too small.
            workspace.db.execute("DELETE FROM settings WHERE name LIKE 'searched:%'")


def begin_addition(workspace: Workspace, dataset: str) -> int:
    return int(workspace.db.execute("INSERT INTO additions (dataset) VALUES (?)", (dataset,)).lastrowid or 0)


def stamps(workspace: Workspace, origin_ids: Iterable[int]) -> dict[int, str | None]:
    return dict(
        workspace.db.execute(
            "SELECT id, stamp FROM origins WHERE id IN (SELECT value FROM json_each(?))",
            (json_list(origin_ids),),
        )
    )


def finish_addition(workspace: Workspace, addition_id: int) -> None:
    """Drop the labels that the dataset used to give to images that it now names or labels otherwise."""
    earlier = workspace.db.execute(
        "SELECT id FROM additions WHERE dataset = (SELECT dataset FROM additions WHERE id = ?1) AND id < ?1",
        (addition_id,),
    ).fetchall()
    if earlier:
        workspace.db.execute(
            """DELETE FROM candidates AS old WHERE addition_id IN (SELECT value FROM json_each(?))
               AND EXISTS (SELECT 1 FROM candidates WHERE image_id = old.image_id AND addition_id = ?)""",
            (json_list(row[0] for row in earlier), addition_id),
        )
