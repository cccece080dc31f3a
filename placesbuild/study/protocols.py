"""From a dataset and its protocol to the draws of training and test images that a probe scores."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from placesbuild.curate.grouping import group_copies
from placesbuild.errors import PlacesbuildError
from placesbuild.formats.matching import some_of
from placesbuild.formats.photos import Photos, list_photos
from placesbuild.formats.survey import survey
from placesbuild.learn.training.partition import Labelled, in_digest_order
from placesbuild.strata import Rows, first_of_each, rows_by_key
from placesbuild.study.benchmarks import Benchmark, read_attributes, read_partitions
from placesbuild.study.gather import Input, digest_of
from placesbuild.study.rounds import FOLDS, deal_folds, own_splits
from placesbuild.study.scoring import Labels
from placesbuild.study.seen import learned_by
from placesbuild.study.settings import DEFAULT_REPEATS

Metric = Literal["accuracy", "average precision"]
Split = tuple[Rows, Rows]
"""Training rows and test rows."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    train: int | None
    repeats: int | None
    keep_overlap: bool
    hash_only: bool
    seed: int
    models: Sequence[str] = ()


class Draw(NamedTuple):
    train: Rows
    test: Rows
    labels: Labels
    """For every photo."""
    attribute: int | None = None


@dataclass(frozen=True)
class Task:
    photos: Photos
    groups: Rows
    """For each photo, a number that only its copies share."""
    classes: list[str]
    draws: list[Draw]
    protocol: str
    input: Input
    metric: Metric = "accuracy"
    overlap: int = 0
    """Images that were kept out of training as copies of test images."""
    notes: list[str] = field(default_factory=list)


def plan_task(path: Path, benchmark: Benchmark | None, options: Options) -> Task:
    if benchmark:
        benchmark = replace(
            benchmark, train=options.train or benchmark.train, repeats=options.repeats or benchmark.repeats
        )
    if benchmark and benchmark.layout == "attributes":
        task = _attribute_task(path, benchmark, options)
    else:
        task = _category_task(path, benchmark, options)
    notes, draws, barred = list(task.notes), [], set()
    learned = learned_by(() if options.keep_overlap else options.models, task.photos)
    testable = [one._replace(test=one.test[~learned[one.test]]) for one in task.draws if not learned[one.test].all()]
    if not testable:
        raise PlacesbuildError(f"A model was trained on every test image of {path}; --keep-overlap scores it anyway.")
    if untested := len({row for one in task.draws for row in one.test[learned[one.test]].tolist()}):
        notes.append(f"Not tested in {path.name}, since a model was trained on them: {untested:,} images.")
    for draw in testable:
        leaks = np.isin(task.groups[draw.train], task.groups[draw.test]) & (not options.keep_overlap)
        barred.update(draw.train[leaks].tolist())
        draws.append(draw._replace(train=draw.train[~leaks]))
        if len(np.unique(draw.labels[draws[-1].train])) < 2:
            raise PlacesbuildError(f"{path} has fewer than two categories to train on, without copies of test images.")
    found = {"categories": len(task.classes), "images": len(task.photos)}
    for what, count in found.items():
        if benchmark and getattr(benchmark, what) not in (None, count):
            notes.append(
                f"{path.name} has {count:,} {what} where {benchmark.title} has {getattr(benchmark, what):,}, "
                "so its score is not comparable with published ones."
            )
    for note in notes:
        log.warning("%s", note)
    protocol = f"{benchmark.title}: {task.protocol}" if benchmark else task.protocol
    return replace(task, draws=draws, overlap=len(barred), notes=notes, protocol=protocol)


def _read(path: Path, listed: Photos, options: Options) -> tuple[Labelled, list[str], Rows, Input]:
    """The photos with their labels, the names of those, and the groups of copies."""
    photos, unreadable, _ = survey(listed)
    if not photos:
        raise PlacesbuildError(f"{path} holds no readable images.")
    classes = sorted(photos.present_categories())
    photos, labels = data = in_digest_order(photos, photos.labels({name: n for n, name in enumerate(classes)}))
    groups = np.arange(len(photos)) if options.keep_overlap else group_copies(photos, hash_only=options.hash_only)
    return data, classes, groups, Input(path, digest_of(photos, labels, classes), len(photos), len(unreadable))


def _distinct(rows: Rows, groups: Rows) -> Rows:
    return rows[first_of_each(groups[rows])]


def _category_task(path: Path, benchmark: Benchmark | None, options: Options) -> Task:
    listed, partitions = read_partitions(path, benchmark)
    (photos, labels), classes, groups, read = _read(path, listed, options)
    random, notes = np.random.default_rng(options.seed), []
    if len(classes) < 2:
        raise PlacesbuildError(f"A classifier needs two categories, and {path} has only {classes[0]}.")
    own = _own_partitions(partitions, photos) if not benchmark or benchmark.official_splits else []
    if own:
        splits, protocol = own, f"its {len(own)} official partitions" if len(own) > 1 else "its own split"
        if options.train:
            repeats = options.repeats or max(len(own), DEFAULT_REPEATS)
            splits = [
                (_some_of_each(train, labels, options.train, random), test) for train, test in (own * repeats)[:repeats]
            ]
            protocol += f", with {options.train} training images per category; {repeats} draws"
        if benchmark and benchmark.partitions and len(own) < benchmark.repeats:
            notes.append(f"{path.name} has {len(own)} of the {benchmark.repeats} partitions of {benchmark.title}.")
    else:
        strata = [_distinct(rows, groups) for rows in rows_by_key(labels, len(classes))]
        read = replace(read, images=sum(map(len, strata)), copies=len(photos) - sum(map(len, strata)))
        train, test = (benchmark.train, benchmark.test) if benchmark else (options.train, None)
        repeats = benchmark.repeats if benchmark else options.repeats or DEFAULT_REPEATS
        least = (train or 1) + 1
        if scarce := [f"{name} ({len(rows)})" for name, rows in zip(classes, strata, strict=True) if len(rows) < least]:
            if benchmark is None or max(map(len, strata)) < least:
                raise PlacesbuildError(
                    f"{f'{benchmark.title} needs' if benchmark else 'A probe needs'} {least} distinct images in each "
                    f"category, and {path} has fewer in {some_of(scarce)}"
                    + ("; --benchmark none treats it as any other dataset." if benchmark else ".")
                )
            notes.append(f"Too small to train on {train} and test, so one image is tested: {some_of(scarce)}.")
        if train:
            splits = [_drawn(strata, train, test, random) for _ in range(repeats)]
            protocol = f"{train} training images per category and {test or 'the rest'} to test; {repeats} draws"
        else:
            splits = list(_folded(strata, groups, repeats, random))
            protocol = f"{repeats} rounds, each testing one of {FOLDS} folds"
        if benchmark and benchmark.official_splits:
            notes.append(f"{path.name} lacks the official lists of {benchmark.title}, so its images were drawn.")
    draws = [Draw(train, test, labels) for train, test in splits if len(test)]
    return Task(photos, groups, classes, draws, protocol, read, notes=notes)


def _own_partitions(partitions: NDArray[np.uint8], photos: Photos) -> list[Split]:
    found = (own_splits(np.arange(len(photos)), splits[photos.positions]) for splits in partitions)
    return [split for split in found if split]


def _some_of_each(rows: Rows, labels: Labels, count: int, random: np.random.Generator) -> Rows:
    shuffled = random.permutation(rows)
    return np.concatenate([shuffled[labels[shuffled] == label][:count] for label in np.unique(labels[rows])])


def _drawn(strata: Sequence[Rows], train: int, test: int | None, random: np.random.Generator) -> Split:
    parts = [np.split(random.permutation(rows), [max(1, min(train, len(rows) - 1))]) for rows in strata]
    return np.concatenate([first for first, _ in parts]), np.concatenate([rest[:test] for _, rest in parts])


def _folded(strata: Sequence[Rows], groups: Rows, repeats: int, random: np.random.Generator) -> Iterator[Split]:
    rows = np.concatenate(strata)
    for number in range(repeats):
        if number % FOLDS == 0:
            folds = deal_folds(strata, groups, random)[rows]
        yield rows[folds != number % FOLDS], rows[folds == number % FOLDS]


def _attribute_task(path: Path, benchmark: Benchmark, options: Options) -> Task:
    """An image has an attribute by a majority of the votes, and lacks it by none; the others are left out."""
    attributes = read_attributes(path)
    (photos, _), _, groups, read = _read(path, list_photos(attributes.samples), options)
    votes = attributes.votes[photos.positions]
    wanted = benchmark.train + (benchmark.test or benchmark.train)
    random, distinct = np.random.default_rng(options.seed), _distinct(np.arange(len(photos)), groups)
    classes: list[str] = []
    draws, scarce = [], []
    for name, column in zip(attributes.names, votes.T, strict=True):
        labels = (column > 0.5).astype(np.int64)
        strata = [distinct[column[distinct] == 0], distinct[labels[distinct] == 1]]
        size = min(wanted, *map(len, strata))
        if size < wanted:
            scarce.append(f"{name} ({size})")
        if train := size * benchmark.train // wanted:
            splits = (_drawn(strata, train, size - train, random) for _ in range(benchmark.repeats))
            draws += [Draw(*split, labels, len(classes)) for split in splits]
            classes.append(name)
    if not draws:
        raise PlacesbuildError(f"No attribute in {path} has enough images with and without it.")
    protocol = (
        f"{benchmark.train} training and {wanted - benchmark.train} test images with each attribute, and as many "
        f"without; {benchmark.repeats} draws"
    )
    notes = [f"Fewer than {wanted} images of one kind, so the draws shrink: {some_of(scarce)}."] if scarce else []
    return Task(photos, groups, classes, draws, protocol, read, "average precision", notes=notes)
