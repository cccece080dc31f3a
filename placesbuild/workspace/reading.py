"""Reading categories and images from the catalogue."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from placesbuild.categories import Category
from placesbuild.imaging.measurement import Measurement
from placesbuild.imaging.refs import FileRef
from placesbuild.provenance import Credit
from placesbuild.workspace.catalogue import Workspace, json_list

MEASUREMENT = ", ".join(f"images.{column}" for column in Measurement._fields)
"""The columns that make a Measurement."""


class StoredImage(NamedTuple):
    id: int
    ref: FileRef
    measurement: Measurement


class KeptImage(NamedTuple):
    id: int
    ref: FileRef
    measurement: Measurement
    category: str
    judge: str
    """Who vouches for the label: `person`, `model`, or `rule` where nobody has looked."""
    origin: str
    credit: Credit
    source: str
    """Empty for an image from a list or a dataset."""
    adjective: str


def categories(workspace: Workspace) -> dict[int, Category]:
    """By id, in the order of entry."""
    rows = workspace.db.execute("SELECT id, name, phrase, definition, indoor FROM categories ORDER BY id")
    return {
        id: Category(name, phrase, definition, None if indoor is None else bool(indoor))
        for id, name, phrase, definition, indoor in rows
    }


def stored_images(workspace: Workspace, image_ids: Iterable[int]) -> dict[int, StoredImage]:
    rows = workspace.db.execute(
        f"SELECT id, {MEASUREMENT} FROM images WHERE id IN (SELECT value FROM json_each(?))",
        (json_list(image_ids),),
    )
    measured = ((row[0], Measurement._make(row[1:])) for row in rows)
    return {id: StoredImage(id, FileRef(workspace.store.path(image)), image) for id, image in measured}


def kept_images(workspace: Workspace) -> Iterator[KeptImage]:
    """Stream by category, then by digest, so that the order of arrival leaves no trace."""
    for category_id, category in sorted(categories(workspace).items(), key=lambda item: item[1].name):
        rows = workspace.db.execute(
            f"""SELECT images.id, judge, location, coalesce(source, ''), coalesce(adjective, ''),
                    page, title, author, license, license_url, {MEASUREMENT}
                FROM candidates JOIN images ON images.id = candidates.image_id
                JOIN origins ON origins.id = origin_id LEFT JOIN queries ON queries.id = query_id
                WHERE status = 'kept' AND candidates.category_id = ? ORDER BY digest""",
            (category_id,),
        )
        for row in rows:
            id, judge, origin, source, adjective = row[:5]
            image = Measurement._make(row[10:])
            ref = FileRef(workspace.store.path(image))
            yield KeptImage(id, ref, image, category.name, judge, origin, Credit(*row[5:10]), source, adjective)


def sample_kept(workspace: Workspace, category_id: int, count: int) -> list[StoredImage]:
    """The kept images with the lowest digests, which is a random draw that repeats."""
    rows = workspace.db.execute(
        """SELECT id FROM candidates JOIN images ON id = image_id
           WHERE status = 'kept' AND category_id = ? ORDER BY digest LIMIT ?""",
        (category_id, count),
    )
    return list(stored_images(workspace, [row[0] for row in rows]).values())


def kept_state(workspace: Workspace) -> str:
    """A digest of which images are kept, in which category and on whose word, and of what people have said."""
    state = hashlib.sha256()
    for query in (
        "SELECT category_id, image_id, judge FROM candidates WHERE status = 'kept' ORDER BY 1, 2",
        "SELECT image_id, category_id, keep FROM verdicts WHERE judge = 'person'",
    ):
        rows = workspace.db.execute(query)
        while some := rows.fetchmany(10_000):
            state.update(repr(some).encode())
    return state.hexdigest()
