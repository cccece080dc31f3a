"""The release's folder: it appears whole or not at all, and replaces nothing but an earlier release."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.dataset import SPLITS
from placesbuild.formats.release_files import IMAGE_NAME, RECORD, read_record
from placesbuild.workspace.store import Store

_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


def check_destination(out: Path, workspace: Path) -> None:
    """Refuse a place where a release would destroy something, or to which one cannot be moved."""
    if any(out.is_relative_to(folder) for folder in (workspace / "images", Store(str(workspace)).incoming)):
        raise PlacesbuildError(f"{out} is among the workspace's own files; choose another folder.")
    if not out.exists():
        return
    if not out.is_dir():
        raise PlacesbuildError(f"{out} is a file; a release is a folder.")
    record = read_record(out)
    ours = {RECORD, *record.files} if record else set()
    for file in files_under(out):
        name = file.rpartition("/")[2]
        is_image = record and file.partition("/")[0] in SPLITS and IMAGE_NAME.fullmatch(name)
        if not (is_image or file in ours or name in _LITTER):
            kind = f"a release, but {file} is not part of it" if record else "not empty and not a release"
            raise PlacesbuildError(f"{out} is {kind}, so it will not be overwritten; choose another folder.")
    if os.path.ismount(out):
        raise PlacesbuildError(f"{out} is a mount point, which cannot be replaced whole; name a folder inside it.")


def files_under(root: Path) -> Iterator[str]:
    """Relative paths. A link counts as a file."""
    waiting = [""]
    for folder in waiting:
        with os.scandir(root / folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(f"{folder}{entry.name}/")
                else:
                    yield folder + entry.name


@contextmanager
def drafting(out: Path, workspace: Path) -> Iterator[Path]:
    """Yield an empty folder, which takes the place of `out` if the block ends well."""
    # The workspace has one writer at a time, so what lies under this name was left by a run that was killed.
    owner = hashlib.sha256(os.fsencode(workspace) + b"\0" + os.fsencode(out)).hexdigest()[:12]
    scratch = out.with_name(f".placesbuild-{owner}")
    shutil.rmtree(scratch, ignore_errors=True)
    draft, replaced = scratch / "new", scratch / "old"
    draft.mkdir(parents=True)
    try:
        yield draft
        check_destination(out, workspace)
        if out.exists():
            out.rename(replaced)
        draft.rename(out)
    finally:
        if replaced.exists() and not out.exists():
            replaced.rename(out)
        shutil.rmtree(scratch, ignore_errors=True)
