"""The user's cache of measurements, features and comparisons. Deleting it loses only time."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from placesbuild.errors import PlacesbuildError
from placesbuild.workspace.catalogue import transaction

_KEYS_PER_QUERY = 900


def cache_folder() -> Path:
    folder = Path(os.environ.get("PLACESBUILD_CACHE") or user_cache_path("placesbuild"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


class Shelf:
    """Bytes by key. Several processes can use one shelf at once."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values of those keys that are known."""
        return dict(self._select("key, value", keys))

    def known(self, keys: Sequence[bytes]) -> set[bytes]:
        return {key for (key,) in self._select("key", keys)}

    def _select(self, columns: str, keys: Sequence[bytes]) -> Iterator[Any]:
        for start in range(0, len(keys), _KEYS_PER_QUERY):
            some = keys[start : start + _KEYS_PER_QUERY]
            yield from self._db.execute(
                f"SELECT {columns} FROM entries WHERE key IN ({','.join('?' * len(some))})", some
            )

    def put(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        with transaction(self._db):
            self._db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries)


@contextmanager
def open_shelf(kind: str, recipe: str) -> Iterator[Shelf]:
    """Open the shelf for one way of computing things; `recipe` spells out all that the values depend on."""
    path = cache_folder() / kind / f"{hashlib.sha256(recipe.encode()).hexdigest()[:24]}.sqlite"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=120, isolation_level=None)) as db:
            # Home folders on clusters are on network disks, where WAL does not work.
            db.executescript(
                """PRAGMA page_size = 16384; PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = OFF;
                   CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB NOT NULL);"""
            )
            yield Shelf(db)
    except sqlite3.DatabaseError as error:
        raise PlacesbuildError(
            f"The cache file {path} cannot be used ({error}); it is safe to delete, "
            "and PLACESBUILD_CACHE names another folder."
        ) from error
