"""Streaming a plan's images through the workers into a format's writer, the index and the attribution table."""

import csv
import os
import re
from collections import Counter, deque
from collections.abc import Iterator
from functools import cache
from operator import attrgetter, itemgetter
from pathlib import Path

import numpy as np

from placesbuild.files import inert
from placesbuild.formats.columns import CREDIT_COLUMNS
from placesbuild.formats.dataset import SPLITS
from placesbuild.formats.release_files import INDEX, PROVENANCE_COLUMNS, Contents, Entry, Items
from placesbuild.formats.writers import WRITERS
from placesbuild.imaging.export import PIXELS, Exported, Exporter, Job
from placesbuild.imaging.refs import FileRef
from placesbuild.parallel import parallel_map
from placesbuild.progress import progress
from placesbuild.release.assign import shuffle_keys
from placesbuild.release.plan import Plan
from placesbuild.release.settings import SplitSettings
from placesbuild.workspace.assignments import Described, describe_images
from placesbuild.workspace.catalogue import Workspace

ATTRIBUTION = "attribution.csv"
INDEX_COLUMNS = ("file", "id", "split", "label", "category", "width", "height", "sha256", *PROVENANCE_COLUMNS)
_ATTRIBUTION_COLUMNS = ("file", "id", "title", "author", "license", "license_url", "page", "url", "changes")
_BATCH = 48
_LOSSY = ("JPEG", "WEBP", "AVIF")
# Shards of a few hundred megabytes either way.
_SHARD_SIZE, _RESIZED_SHARD_SIZE = 1000, 10_000
# A lone carriage return would end a CSV row, and HDF5 cannot hold a NUL.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f]")
_credit_parts = attrgetter(*CREDIT_COLUMNS)


def contents_of(plan: Plan, settings: SplitSettings) -> Contents:
    counts = {split: sum(judges.values()) for split, judges in plan.verified.items()}
    shard_size = settings.shard_size or (_RESIZED_SHARD_SIZE if settings.resize else _SHARD_SIZE)
    return Contents(plan.classes, counts, shard_size, settings.resize if settings.fit != "shorter" else None)


def export(workspace: Workspace, plan: Plan, settings: SplitSettings, root: Path) -> dict[str, int]:
    """Write the images and their tables. Return the number of images under each licence, commonest first."""
    contents, licenses = contents_of(plan, settings), Counter[str]()
    with (
        (root / INDEX).open("w", encoding="utf-8", newline="") as index_file,
        (root / ATTRIBUTION).open("w", encoding="utf-8", newline="") as attribution_file,
        progress("Writing", sum(contents.counts.values())) as bar,
    ):
        index, attribution = (csv.writer(file, lineterminator="\n") for file in (index_file, attribution_file))
        index.writerow(INDEX_COLUMNS)
        attribution.writerow(_ATTRIBUTION_COLUMNS)
        credit_of = itemgetter(*map((*INDEX_COLUMNS, "changes").index, _ATTRIBUTION_COLUMNS))
        license_at = PROVENANCE_COLUMNS.index("license")

        def tabulated() -> Items:
            for file, entry, exported in _items(workspace, plan, settings, contents, root):
                category, size = contents.classes[entry.label].name, (exported.width, exported.height)
                cells = (file, entry.id, entry.split, entry.label, category, *size, exported.sha256, *entry.provenance)
                index.writerow(row := list(map(inert, cells)))
                attribution.writerow(credit_of([*row, exported.changes]))
                licenses[entry.provenance[license_at]] += 1
                bar.update()
                yield file, entry, exported

        WRITERS[settings.format].write(root, contents, tabulated())
    return dict(sorted(licenses.items(), key=lambda item: (-item[1], item[0])))


def _items(workspace: Workspace, plan: Plan, settings: SplitSettings, contents: Contents, root: Path) -> Items:
    writer = WRITERS[settings.format]
    waiting: deque[list[tuple[str, Entry]]] = deque()
    make_folder = cache(os.makedirs)

    def tasks() -> Iterator[list[Job]]:
        for split, start, ids, labels in _batches(plan, settings.seed, shuffled=not writer.loose):
            placed, jobs = [], []
            for position, (image, label) in enumerate(zip(describe_images(workspace, ids), labels, strict=True), start):
                extension = _extension(image.format, settings)
                entry = Entry(image.digest[:8].hex(), split, position, label, extension, _provenance(image))
                file = writer.place(contents, entry)
                target = f"{root}/{file}" if writer.loose else None
                if target:
                    make_folder(target.rpartition("/")[0], exist_ok=True)
                source = FileRef(f"{workspace.path}/{workspace.store.relative_path(image.digest, image.format)}")
                jobs.append(Job(source, image.digest, image.format, image.width, image.height, extension, target))
                placed.append((file, entry))
            waiting.append(placed)
            yield jobs

    if settings.format == "urls":
        results = ([Exported(b"", "", job.width, job.height, "") for job in jobs] for jobs in tasks())
        exported: Iterator[list[Exported]] = results
    else:
        exported = parallel_map(Exporter(settings.resize, settings.fit, settings.quality), tasks())
    for batch in exported:
        yield from ((file, entry, result) for (file, entry), result in zip(waiting.popleft(), batch, strict=True))


def _batches(plan: Plan, seed: int, *, shuffled: bool) -> Iterator[tuple[str, int, list[int], list[int]]]:
    """The split, the position in it, and some image ids with their labels."""
    for number, split in enumerate(SPLITS):
        by_class = plan.ids(number)
        ids = np.concatenate(by_class)
        labels = np.repeat(np.arange(len(by_class), dtype=np.int32), list(map(len, by_class)))
        if shuffled:
            # Not the keys that chose the images: the first of those come mostly from the largest categories.
            order = np.argsort(shuffle_keys(plan.images.fingerprint[ids], ~seed - 1), kind="stable")
            ids, labels = ids[order], labels[order]
        for start in range(0, len(ids), _BATCH):
            yield split, start, ids[start : start + _BATCH].tolist(), labels[start : start + _BATCH].tolist()


def _extension(stored_format: str, settings: SplitSettings) -> str:
    """WebDataset needs one extension throughout. Elsewhere a lossless image stays so, unless it is resized."""
    if settings.format == "hdf5" and settings.fit != "shorter":
        return PIXELS
    if settings.image_format:
        return "jpg" if settings.image_format == "jpeg" else "png"
    return "jpg" if settings.resize or settings.format == "webdataset" or stored_format in _LOSSY else "png"


def _provenance(image: Described) -> tuple[str, ...]:
    """An added file is given by its name alone: its folders are nobody else's business."""
    original_name = "" if image.url else os.path.basename(image.location)
    verified_by = "nobody" if image.judge == "rule" else image.judge
    texts = (original_name, image.source, image.adjective, *_credit_parts(image.credit))
    return (
        verified_by,
        image.url,
        image.checksum.hex(),
        *(text and _CONTROL_CHARACTERS.sub(" ", text) for text in texts),
    )
