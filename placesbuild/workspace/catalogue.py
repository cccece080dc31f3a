"""Opening, creating and locking a workspace."""

import json
import os
import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from placesbuild.errors import PlacesbuildError, refuse_newer
from placesbuild.imaging.measurement import DEFAULT_MIN_SIZE
from placesbuild.workspace.store import Store

CATALOGUE = "catalogue.sqlite"
FORMAT_VERSION = 1
_LOCK = "writer.lock"
_SHARED_INDEX_BYTES = 2**15

Access = Literal["read", "write", "create"]


class Workspace:
    """An open workspace. The modules of this package hold the statements that run on `db`."""

    def __init__(self, path: Path, db: sqlite3.Connection) -> None:
        self.path = path
        self.db = db
        self.store = Store(str(path))

    def transaction(self) -> "ExitStack[Any]":
        """All of the block's writes are stored, or none. An inner block joins the outer one."""
        stack: ExitStack[Any] = ExitStack()
        if not self.db.in_transaction:
            stack.enter_context(transaction(self.db))
        return stack

    def setting(self, name: str, default: Any = None) -> Any:
        row = self.db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        return default if row is None else row[0]

    def remember(self, name: str, value: int | float | str | bytes) -> None:
        self.db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))

    @property
    def min_size(self) -> int:
        return int(self.setting("min_size", DEFAULT_MIN_SIZE))


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


def json_list(values: Iterable[int | str]) -> str:
    """A parameter for `IN (SELECT value FROM json_each(?))`, which has no limit on its length."""
    return json.dumps(list(values))


def is_workspace(path: Path) -> bool:
    return (path / CATALOGUE).is_file()


@contextmanager
def open_workspace(path: Path | str, access: Access = "read") -> Iterator[Workspace]:
    """Open a workspace. Any number may read it while one writes; `create` makes it if it is new."""
    path = Path(path).absolute()
    if access == "create":
        _prepare_folder(path)
    elif not is_workspace(path):
        missing = "is not a workspace" if path.exists() else "does not exist"
        raise PlacesbuildError(f"{path} {missing}; `crawl` or `add` makes a workspace.")
    with ExitStack() as stack:
        if access != "read":
            stack.enter_context(_sole_writer(path))
        try:
            db = stack.enter_context(closing(_connect(path, access)))
            yield Workspace(path, db)
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 1) & 0xFF in (
                sqlite3.SQLITE_ERROR,
                sqlite3.SQLITE_CONSTRAINT,
            ):
                raise  # A fault in our SQL, not in the user's disk.
            cause = "the disk is full" if _is_full(path) else error
            raise PlacesbuildError(f"The catalogue of {path} cannot be used: {cause}.") from error


def _is_full(path: Path) -> bool:
    return shutil.disk_usage(path).free < _SHARED_INDEX_BYTES


def _prepare_folder(path: Path) -> None:
    if path.exists() and not is_workspace(path):
        if not path.is_dir():
            raise PlacesbuildError(f"{path} is a file; a workspace is a folder.")
        ours = (_LOCK, "incoming", "Thumbs.db", "lost+found")
        if any(entry.name not in ours and not entry.name.startswith(".") for entry in path.iterdir()):
            raise PlacesbuildError(f"{path} holds other files; a new workspace needs a new or empty folder.")
    path.mkdir(parents=True, exist_ok=True)


@contextmanager
def _sole_writer(path: Path) -> Iterator[None]:
    """Hold a lock that the system drops when the process ends, however it ends."""
    with closing(sqlite3.connect(path / _LOCK, timeout=1, isolation_level=None, check_same_thread=False)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise PlacesbuildError(f"{path} cannot be written: {error}.") from None
            raise PlacesbuildError(f"Another command is writing to {path}; wait until it ends.") from None
        incoming = Path(Store(str(path)).incoming)
        shutil.rmtree(incoming, ignore_errors=True)
        incoming.mkdir(exist_ok=True)
        yield


def _connect(path: Path, access: Access) -> sqlite3.Connection:
    if not is_workspace(path):
        _create_catalogue(path)
    file = path / CATALOGUE
    # On a full or read-only disk SQLite cannot make the files that readers and writers share. If they are not
    # there already, nobody is writing.
    log = Path(f"{file}-wal")
    unwritable = not os.access(path, os.W_OK) or _is_full(path)
    frozen = access == "read" and unwritable and not (log.exists() and log.stat().st_size)
    db = sqlite3.connect(
        f"{file.as_uri()}?{'immutable=1' if frozen else 'mode=rw'}",
        uri=True,
        timeout=60,
        isolation_level=None,
        check_same_thread=False,
    )
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version != FORMAT_VERSION:
        db.close()
        refuse_newer(path, version, FORMAT_VERSION)
        raise PlacesbuildError(f"{file} is not a placesbuild catalogue.")
    db.execute("PRAGMA synchronous = NORMAL")
    db.execute("PRAGMA cache_size = -65536")  # KiB
    db.execute("PRAGMA wal_autocheckpoint = 16384")  # pages
    return db


def _create_catalogue(path: Path) -> None:
    draft = Store(str(path)).draft_path()
    schema = "".join(file.read_text("utf-8") for file in sorted(Path(__file__).with_name("schema").glob("*.sql")))
    with closing(sqlite3.connect(draft, isolation_level=None)) as db:
        db.executescript(f"BEGIN; {schema} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")
        db.execute("PRAGMA journal_mode = WAL")
    os.replace(draft, path / CATALOGUE)
