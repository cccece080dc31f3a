"""Deciding what a release holds, from a workspace and the settings."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from placesbuild.categories import folder_name
from placesbuild.errors import PlacesbuildError
from placesbuild.formats.dataset import SPLITS, Dataset
from placesbuild.formats.matching import CategoryMap, Matching, load_map, match_categories, some_of
from placesbuild.formats.readers import open_datasets
from placesbuild.formats.release_files import INDEX, ReleaseClass, read_record
from placesbuild.progress import progress
from placesbuild.release.assign import Assignment, assign, group_splits
from placesbuild.release.rule import Rule, count_of, rule_for
from placesbuild.release.settings import SplitSettings
from placesbuild.tables import column_key, read_rows
from placesbuild.workspace import assignments, reading
from placesbuild.workspace.assignments import UNASSIGNED, Ids, Images, Kept, Splits
from placesbuild.workspace.catalogue import Workspace

_SEED = "split:seed"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """Settings, with the files that they name opened."""

    settings: SplitSettings
    rule: Rule | None
    """None where `like` takes its place."""
    like: Path | None
    category_map: CategoryMap
    others: list[Dataset]


@dataclass(frozen=True)
class Plan:
    images: Images
    assignment: Assignment
    classes: list[ReleaseClass]
    """In the order of their folders, which is ImageFolder's."""
    matching: Matching | None
    verified: dict[str, dict[str, int]]
    without_url: int

    def ids(self, split: int) -> list[Ids]:
        """A split's images for each class, in the order of their names."""
        chosen = (self.assignment.chosen[listed.name][split] for listed in self.classes)
        return [ids[np.argsort(self.images.fingerprint[ids])] for ids in chosen]

    def splits(self) -> Splits:
        splits = np.full(len(self.images.group), UNASSIGNED, np.int8)
        for picks in self.assignment.chosen.values():
            for split, ids in enumerate(picks):
                splits[ids] = split
        return splits

    def digest(self) -> str:
        """Names the images, labels and splits, whatever the format and the size."""
        digest = hashlib.sha256()
        for number, split in enumerate(SPLITS):
            for listed, ids in zip(self.classes, self.ids(number), strict=True):
                digest.update(f"{split} {len(ids)} {listed.name}\n".encode())
                digest.update(self.images.fingerprint[ids].astype(">u8").tobytes())
        return digest.hexdigest()


def open_request(settings: SplitSettings) -> Request:
    """Check all that the settings name, before any long work."""
    like = Path(settings.like) if settings.like else None
    if like:
        like = like / INDEX if read_record(like) else like
        if not like.is_file():
            raise PlacesbuildError(f"--like needs a release or its URL list, and {like} is neither.")
        next(_listed(like), None)
    rule = None if like else rule_for(settings)
    if rule and rule.shared and not settings.common_with:
        log.warning("This preset is for shared categories, but with no --common-with every category counts as one.")
    return Request(settings, rule, like, load_map(settings.map), open_datasets(settings.common_with))


def make_plan(workspace: Workspace, request: Request) -> Plan:
    settings = request.settings
    categories = _kept_by_name(workspace, request.category_map)
    without_url = _drop_added_files(workspace, categories) if settings.format == "urls" else 0
    matching = _keep_shared(categories, request) if request.others else None
    images, earlier = assignments.load_images(workspace), assignments.load_assignments(workspace)
    if settings.reassign:
        earlier[:] = UNASSIGNED
    if request.like:
        earlier = _repeated(workspace, request.like, images, earlier)
    successors = partial(assignments.load_successors, workspace)
    assignment = assign(images, categories, earlier, successors, request.rule, settings.seed)
    if not assignment.chosen:
        raise PlacesbuildError(_none_qualifies(assignment, request.rule))
    if request.rule and not settings.reassign:
        _warn_of_lasting_splits(workspace, categories, assignment, request.rule, settings.seed)
    verified = _verified(assignment, categories)
    return Plan(images, assignment, _classes(list(assignment.chosen)), matching, verified, without_url)


def record_plan(workspace: Workspace, plan: Plan, settings: SplitSettings) -> None:
    with workspace.transaction():
        assignments.record_assignments(workspace, plan.splits(), afresh=settings.reassign)
        workspace.remember(_SEED, str(settings.seed))


def _kept_by_name(workspace: Workspace, category_map: CategoryMap) -> dict[str, Kept]:
    """By name after the map's merges, in sorted order."""
    ids: dict[str, list[int]] = {}
    for id, category in reading.categories(workspace).items():
        ids.setdefault(category_map.name(category.name), []).append(id)
    categories = {}
    with progress("Assigning", len(ids), "categories") as bar:
        for name in sorted(ids):
            categories[name] = assignments.load_kept(workspace, ids[name])
            bar.update()
    if not any(len(kept.ids) for kept in categories.values()):
        raise PlacesbuildError(f"{workspace.path} has no kept images to release.")
    return categories


def _drop_added_files(workspace: Workspace, categories: dict[str, Kept]) -> int:
    has_url = assignments.load_has_url(workspace)
    before = sum(len(kept.ids) for kept in categories.values())
    categories.update({name: Kept(ids[has_url[ids]], by[has_url[ids]]) for name, (ids, by) in categories.items()})
    dropped = before - sum(len(kept.ids) for kept in categories.values())
    if dropped == before:
        raise PlacesbuildError(
            f"The images of {workspace.path} were added from files and have no URL, so no URL list can rebuild "
            "them; choose another --format."
        )
    if dropped:
        log.warning("Left out the images that were added from files, which have no URL: %d.", dropped)
    return dropped


def _keep_shared(categories: dict[str, Kept], request: Request) -> Matching:
    category_map = request.category_map
    names = {"the workspace": list(categories)}
    for dataset in request.others:
        with progress(f"Reading {dataset.name}", None) as bar:
            counts = Counter[str]()
            for sample in dataset.samples():
                counts[sample.category] += 1
                bar.update()
        merged = Counter[str]()
        for name, count in counts.items():
            merged[category_map.key(name)] += count
        names[dataset.name] = [name for name in counts if merged[category_map.key(name)] >= request.settings.common_min]
        if not names[dataset.name]:
            raise PlacesbuildError(f"No category of {dataset.name} has {request.settings.common_min:,} images.")
    matching = match_categories(names, category_map)
    matching.require_shared()
    for name in matching.unmatched["the workspace"]:
        del categories[name]
    return matching


def _listed(table: Path) -> Iterator[tuple[bytes, int]]:
    """(SHA-256, split) for each image of a release, both as it was downloaded and as it was released."""
    rows = read_rows(table)
    header = next((keys for _, cells in rows if {"split", "checksum"} <= set(keys := list(map(column_key, cells)))), [])
    if not header:
        raise PlacesbuildError(f"{table} is not a release's list: it needs the columns 'split' and 'checksum'.")
    for line, cells in rows:
        row = dict(zip(header, cells, strict=False))
        try:
            split = SPLITS.index(row["split"].lower())
            yield from ((bytes.fromhex(text), split) for text in {row["checksum"], row.get("sha256", "")} if text)
        except (KeyError, ValueError):
            raise PlacesbuildError(f"{table}, line {line}: expected train, val or test, and a checksum.") from None


def _repeated(workspace: Workspace, table: Path, images: Images, earlier: Splits) -> Splits:
    splits = assignments.find_by_checksum(workspace, _listed(table))
    if (splits == UNASSIGNED).all():
        raise PlacesbuildError(f"{workspace.path} has none of the images of {table}.")
    wanted, before = group_splits(images, splits), group_splits(images, earlier)
    if moved := int(((wanted != before) & (wanted != UNASSIGNED) & (before != UNASSIGNED)).sum()):
        raise PlacesbuildError(
            f"{table} would move {moved:,} images out of the splits in which this workspace released them; "
            "--reassign allows that."
        )
    return splits


def _none_qualifies(assignment: Assignment, rule: Rule | None) -> str:
    nearest = sorted(assignment.short.items(), key=lambda item: item[1].lacking)
    lacks = some_of([f"{name} lacks {short.lacking:,}" for name, short in nearest])
    if any(short.held for _, short in nearest):
        advice = "images keep the splits of earlier releases unless you give --reassign"
    else:
        advice = "collect more or ask for fewer (--scale shrinks a preset)" if rule else "crawl its URLs again"
    return f"No category has enough images ({rule or 'one in each split'}), so nothing was written: {lacks}; {advice}."


def _warn_of_lasting_splits(
    workspace: Workspace, categories: dict[str, Kept], assignment: Assignment, rule: Rule, seed: int
) -> None:
    """Say so where earlier releases keep the settings from having their full effect."""
    reasons = []
    if workspace.setting(_SEED, str(seed)) != str(seed):
        reasons.append("the new seed places only new images")
    off_target = [
        name
        for name, picks in assignment.chosen.items()
        for amount, ids in zip((rule.val, rule.test), picks[1:], strict=True)
        if abs(len(ids) - count_of(amount, len(categories[name].ids))) > 1
    ]
    if off_target:
        reasons.append(f"validation or test is off its fraction in {some_of(list(dict.fromkeys(off_target)))}")
    if held := [name for name, short in assignment.short.items() if short.held]:
        reasons.append(f"too few are free for {some_of(held)}")
    if reasons:
        log.warning("Images keep the splits of earlier releases, so %s; --reassign starts afresh.", "; ".join(reasons))


def _verified(assignment: Assignment, categories: dict[str, Kept]) -> dict[str, dict[str, int]]:
    counts = np.zeros((len(SPLITS), len(assignments.JUDGES)), np.int64)
    for name, picks in assignment.chosen.items():
        ids, judges = categories[name]
        counts += [np.bincount(judges[np.isin(ids, chosen)], minlength=counts.shape[1]) for chosen in picks]
    rows = zip(SPLITS, counts.tolist(), strict=True)
    return {split: dict(zip(("person", "model", "nobody"), row, strict=True)) for split, row in rows if any(row)}


def _classes(names: list[str]) -> list[ReleaseClass]:
    """Names that would share a folder, even on a disk that ignores case, are told apart by a digest."""
    blurred = {name: "_".join(folder_name(name).casefold().split()) for name in names}
    uses = Counter(blurred.values())
    classes = []
    for name in names:
        mark = f"-{hashlib.sha256(name.encode()).hexdigest()[:8]}" if uses[blurred[name]] > 1 else ""
        classes.append(ReleaseClass(name, folder_name(name) + mark))
    return sorted(classes, key=lambda listed: listed.folder)
