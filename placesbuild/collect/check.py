"""`check`: verify a workspace's files against its catalogue, and queue what is damaged."""

import hashlib
from array import array
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from placesbuild.imaging.refs import MISSING, FileRef, read_all
from placesbuild.parallel import batches, parallel_map
from placesbuild.progress import progress
from placesbuild.workspace import repair
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.store import Store
from placesbuild.workspace.verdicts import settle

_BATCH = 500
_MOST_NAMED = 10_000


@dataclass(frozen=True)
class CheckResult:
    ok: bool
    files: int
    damaged_files: int
    damaged: dict[str, str]
    """The first 10,000, by path in the workspace: `missing`, `unreadable` or `altered`."""
    catalogue_faults: list[str]
    queued_urls: int
    """The next `crawl` fetches them again."""
    queued_files: int
    """The next `add` of their dataset copies them again."""
    restored: int
    """URLs and added files whose image an earlier check found damaged, and which is whole again."""


def check(workspace: Path | str) -> CheckResult:
    """Hash every stored file. A damaged image is kept no longer, and a whole copy of it takes its place."""
    with open_workspace(workspace, "write") as opened:
        if faults := repair.catalogue_faults(opened):
            return CheckResult(False, 0, 0, {}, faults, 0, 0, 0)
        files, damaged, named = repair.count_files(opened), array("q"), dict[str, str]()
        with progress("Checking", files, "files") as bar:
            tasks = batches(repair.expected_files(opened), _BATCH)
            for count, found in parallel_map(partial(_verify, opened.store), tasks):
                damaged.extend(id for id, _, _ in found)
                named.update((path, fault) for _, path, fault in found[: _MOST_NAMED - len(named)])
                bar.update(count)
        counts = repair.record_damage(opened, damaged)
        settle(opened)
    return CheckResult(not damaged, files, len(damaged), named, [], *counts)


def _verify(store: Store, files: list[tuple[int, bytes, str]]) -> tuple[int, list[tuple[int, str, str]]]:
    damaged = []
    paths = [store.relative_path(digest, format) for _, digest, format in files]
    contents = read_all(FileRef(f"{store.root}/{path}") for path in paths)
    for (id, digest, _), path, data in zip(files, paths, contents, strict=True):
        if isinstance(data, str):
            damaged.append((id, path, "missing" if data == MISSING else "unreadable"))
        elif hashlib.sha256(data).digest() != digest:
            damaged.append((id, path, "altered"))
    return len(files), damaged
