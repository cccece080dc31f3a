"""The workspace as the duplicate finder sees it."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from placesbuild.imaging.measurement import BLANK_CONTRAST, Measurement
from placesbuild.workspace.catalogue import Workspace, json_list
from placesbuild.workspace.pool import unsettle
from placesbuild.workspace.reading import MEASUREMENT, StoredImage, stored_images
from placesbuild.workspace.rules import quality
from placesbuild.workspace.verdicts import linked_copies

_COMPARABLE = f"min(width, height) >= ?1 AND contrast > {BLANK_CONTRAST}"


@dataclass(frozen=True)
class Pool:
    workspace: Workspace

    def pictures(self, ids: Iterable[int]) -> Mapping[int, StoredImage]:
        return stored_images(self.workspace, ids)

    def best_first(self, ids: Iterable[int]) -> list[int]:
        rows = self.workspace.db.execute(
            f"SELECT id, received_pixels, {MEASUREMENT} FROM images WHERE id IN (SELECT value FROM json_each(?))",
            (json_list(ids),),
        )
        return [row[0] for row in sorted(rows, key=lambda row: quality(Measurement._make(row[2:]), row[1]))]

    def matches(self, ids: Iterable[int]) -> Mapping[int, set[int]]:
        return linked_copies(self.workspace, ids)

    def record(self, copies: Sequence[tuple[int, int, float]]) -> None:
        with self.workspace.transaction():
            # Ignoring a known pair keeps a person's word that the two differ.
            self.workspace.db.executemany(
                "INSERT OR IGNORE INTO copies (first, second, score) VALUES (?, ?, ?)", copies
            )
            unsettle(self.workspace, {id for copy in copies for id in copy[:2]})

    def newest(self) -> int:
        return int(self.workspace.db.execute("SELECT coalesce(max(id), 0) FROM images").fetchone()[0])

    def hashes(self, smallest_side: int) -> Iterator[tuple[int, int]]:
        """Id and hash of each image worth comparing, newest first."""
        return self.workspace.db.execute(
            f"SELECT id, phash FROM images WHERE {_COMPARABLE} ORDER BY id DESC",
            (max(smallest_side, self.workspace.min_size),),
        )

    def distinct_looks(self, smallest_side: int, after: int) -> Iterator[int]:
        """The ids of the images worth comparing that are not known copies of an earlier one."""
        rows = self.workspace.db.execute(
            f"""SELECT id FROM images WHERE id > ?2 AND {_COMPARABLE}
                AND EXISTS (SELECT 1 FROM candidates WHERE image_id = id)
                AND NOT EXISTS (SELECT 1 FROM copies WHERE second = id AND same) ORDER BY id""",
            (max(smallest_side, self.workspace.min_size), after),
        )
        return (row[0] for row in rows)

    def ids_of(self, digests: Iterable[bytes]) -> list[int]:
        lookup = "SELECT id FROM images WHERE digest = ?"
        return [row[0] for digest in digests for row in self.workspace.db.execute(lookup, (digest,))]

    def exclude(self, ids: Sequence[int], dataset: str) -> None:
        with self.workspace.transaction():
            self.workspace.db.execute(
                "UPDATE images SET found_in = coalesce(found_in, ?) WHERE id IN (SELECT value FROM json_each(?))",
                (dataset, json_list(ids)),
            )
            unsettle(self.workspace, ids)

    def excluded_datasets(self) -> list[str]:
        """The paths that `--against` has been given."""
        return list(json.loads(self.workspace.setting("against", "[]")))

    def remember_excluded(self, paths: Iterable[str]) -> None:
        self.workspace.remember("against", json_list(paths))

    def forget_excluded(self) -> None:
        with self.workspace.transaction():
            db = self.workspace.db
            db.execute("INSERT OR IGNORE INTO unsettled SELECT id FROM images WHERE found_in IS NOT NULL")
            db.execute("UPDATE images SET found_in = NULL WHERE found_in IS NOT NULL")
            db.execute("DELETE FROM settings WHERE name = 'against' OR name LIKE 'searched:against:%'")
