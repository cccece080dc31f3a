"""`evaluate`: a model's accuracy on images that it has not seen."""

import heapq
import logging
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.estimates import Estimate, proportion
from placesbuild.files import NOT_IN_JSON
from placesbuild.formats.dataset import SPLITS, Dataset
from placesbuild.formats.matching import load_map, match_categories, some_of
from placesbuild.formats.photos import Photo, Photos, list_photos
from placesbuild.formats.readers import open_dataset
from placesbuild.formats.survey import survey
from placesbuild.learn.classifier import check_crops, probabilities, require_classes
from placesbuild.learn.model_identity import run_folder, weights_file
from placesbuild.learn.models import Model, load_model
from placesbuild.learn.runs import read_record
from placesbuild.study.seen import seen_by

_MISTAKES_LISTED = 24

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassScore:
    images: int
    top1: Estimate
    top5: Estimate


class Answer(NamedTuple):
    origin: str
    label: str
    predicted: str
    confidence: float
    rank: int
    """Of the right class among the model's answers, from 1."""


@dataclass(frozen=True)
class Mistake:
    origin: str
    label: str
    predicted: str
    confidence: float
    photo: Photo = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Evaluation:
    model: str
    dataset: str
    split: str
    crops: int
    images: int
    choices: int
    """The number of classes that the model chose among."""
    top1: Estimate
    top5: Estimate
    mean_class_top1: float
    by_class: dict[str, ClassScore]
    confusion: dict[str, dict[str, int]]
    """Counts by label and then by prediction, without the zeros."""
    mistakes: list[Mistake]
    """The most confident ones."""
    left_out: dict[str, int]
    """Counts by reason."""
    caveat: str
    """Why the figures are too high, or empty."""
    answers: list[Answer] = field(metadata=NOT_IN_JSON)


def evaluate(
    run: Path | str,
    dataset: Path | str,
    *,
    split: str | None = None,
    crops: int = 1,
    category_map: Path | str | None = None,
    shared_only: bool = False,
    include_seen: bool = False,
) -> Evaluation:
    """Score any model that names its classes, on the test split, or else the validation split, or else all images.

    Images that the run has seen are left out. With `shared_only` it chooses only among the dataset's classes.
    """
    check_crops(crops)
    if split not in (None, "all", *SPLITS):
        raise UsageError(f"--split is train, val, test or all, not '{split}'.")
    opened, names = open_dataset(dataset), load_map(category_map)
    split, listed = _choose_split(opened, split)
    model, folder = load_model(run), run_folder(run)
    require_classes(model)
    aliases = {names.key(old): new for old, new in (read_record(folder).aliases if folder else {}).items()}
    own = {name: aliases.get(names.key(name), name) for name in listed.present_categories()}
    matching = match_categories({f"the model {model.name}": model.classes, opened.name: own.values()}, names)
    matching.require_shared()
    if unknown := matching.unmatched[opened.name]:
        near = f" --map can join {some_of(list(map(str, matching.near_misses)), 3)}." if matching.near_misses else ""
        log.warning("Left out, since the model has no such class: %s.%s", some_of(unknown), near)

    choices = {names.key(name): names.name(name) for name in model.classes}
    choices = {key: name for key, name in choices.items() if key in matching.shared or not shared_only}
    column = {key: number for number, key in enumerate(choices)}
    labels = {name: column[key] for name, known in own.items() if (key := names.key(known)) in matching.shared}
    wanted = listed[listed.labels(labels) >= 0]
    found = survey(wanted)
    left_out = {"of other classes": len(listed) - len(wanted), "unreadable": len(found.unreadable)}
    if not found.photos:
        raise PlacesbuildError(f"None of the images to be scored in {opened.path} can be read.")
    photos, seen, caveat = _unseen(found.photos, folder, include_seen)
    if not folder and weights_file(run):
        log.warning("%s is not in a run folder, so any images that it was trained on are scored too.", model.name)
    if caveat:
        log.warning(caveat)

    columns = np.array([column.get(names.key(name), -1) for name in model.classes])
    answers = _answers(model, photos, labels, columns, [*choices.values()], crops)
    by_label: dict[str, list[Answer]] = {name: [] for name in sorted({answer.label for answer in answers})}
    for answer in answers:
        by_label[answer.label].append(answer)
    by_class = {name: ClassScore(len(some), _top(some, 1), _top(some, 5)) for name, some in by_label.items()}
    wrong = (row for row, answer in enumerate(answers) if answer.rank > 1)
    worst = heapq.nlargest(_MISTAKES_LISTED, wrong, key=lambda row: answers[row].confidence)
    return Evaluation(
        model=model.name,
        dataset=opened.name,
        split=split,
        crops=crops if model.mirror else min(crops, 5),
        images=len(answers),
        choices=len(choices),
        top1=_top(answers, 1),
        top5=_top(answers, 5),
        mean_class_top1=float(np.mean([score.top1.value for score in by_class.values()])),
        by_class=by_class,
        confusion={name: dict(Counter(a.predicted for a in some).most_common()) for name, some in by_label.items()},
        mistakes=[Mistake(*answers[row][:4], photos[row]) for row in worst],
        left_out={reason: count for reason, count in (left_out | seen).items() if count},
        caveat=caveat,
        answers=answers,
    )


def _choose_split(dataset: Dataset, split: str | None) -> tuple[str, Photos]:
    photos = list_photos(dataset.samples())
    present = {name for number, name in enumerate(SPLITS) if number in photos.splits}
    split = split or next((name for name in ("test", "val") if name in present), "all")
    if split != "all" and split not in present:
        has = ", ".join(name for name in SPLITS if name in present) or "no splits"
        raise PlacesbuildError(f"{dataset.name} has no {split} split; it has {has}.")
    return split, photos if split == "all" else photos[photos.splits == SPLITS.index(split)]


def _unseen(photos: Photos, run: Path | None, include_seen: bool) -> tuple[Photos, dict[str, int], str]:
    """The photos to score, the counts of the others, and a caveat. Validation images serve if there are no others."""
    if run is None:
        return photos, {}, ""
    if include_seen:
        return photos, {}, "Any images that the run has seen are included, so these figures may be too high."
    trained, validated = seen_by(run, photos)
    left_out, chosen, caveat = {"seen in training": int(trained.sum())}, ~(trained | validated), ""
    if chosen.any():
        left_out["seen in validation"] = int(validated.sum())
    elif validated.any():
        chosen = validated
        caveat = "These images chose the run's checkpoint, so the figures are a little high; a test split avoids that."
    else:
        raise PlacesbuildError(
            f"The run was trained on all {len(photos):,} of these images; "
            "name another dataset or --split, or pass --include-seen."
        )
    return photos[chosen], left_out, caveat


def _answers(
    model: Model, photos: Photos, labels: dict[str, int], columns: NDArray[np.int64], choices: list[str], crops: int
) -> list[Answer]:
    """`columns` gives the choice that each of the model's classes adds its probability to, or -1."""
    answers = []
    for photo, row in zip(photos, chain.from_iterable(probabilities(model, photos, crops)), strict=True):
        shares = np.bincount(columns + 1, row, len(choices) + 1)[1:]
        best, label = int(shares.argmax()), labels[photo.category]
        # Ties go to the earlier class, as they do in `argmax`.
        rank = 1 + int((shares > shares[label]).sum() + (shares[:label] == shares[label]).sum())
        confidence = float(shares[best] / max(shares.sum(), 1e-300))
        answers.append(Answer(photo.origin, choices[label], choices[best], confidence, rank))
    return answers


def _top(answers: list[Answer], k: int) -> Estimate:
    return proportion(sum(answer.rank <= k for answer in answers), len(answers))
