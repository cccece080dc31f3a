"""`predict`: the likeliest classes of image files."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.formats.dataset import Sample
from placesbuild.formats.layout import may_be_image, scan
from placesbuild.formats.photos import list_photos
from placesbuild.formats.survey import survey
from placesbuild.imaging.refs import FileRef
from placesbuild.learn.classifier import check_crops, probabilities, require_classes
from placesbuild.learn.defaults import PREDICTED_CLASSES
from placesbuild.learn.models import load_model


@dataclass(frozen=True)
class Guess:
    category: str
    probability: float


@dataclass(frozen=True)
class Predictions:
    model: str
    predictions: dict[str, list[Guess]]
    """By file, likeliest first."""
    unreadable: dict[str, str]
    """The reason, by file."""


def predict(
    run: Path | str, images: Sequence[Path | str] | Path | str, *, top: int = PREDICTED_CLASSES, crops: int = 1
) -> Predictions:
    """Classify files, and the images at any depth in folders."""
    check_crops(crops)
    if top < 1:
        raise UsageError("--top must be 1 or more.")
    paths = [Path(path) for path in ([images] if isinstance(images, Path | str) else images)]
    files = list(dict.fromkeys(chain.from_iterable(map(_files, paths))))
    model = load_model(run)
    require_classes(model)
    found = survey(list_photos(Sample(FileRef(os.path.abspath(file)), file, "") for file in files))
    if not found.photos:
        raise PlacesbuildError(f"There is no readable image in {', '.join(map(str, paths[:3]))}.")
    rows = chain.from_iterable(probabilities(model, found.photos, crops))
    guesses = {
        photo.origin: [Guess(model.classes[n], float(row[n])) for n in np.argsort(-row, kind="stable")[:top]]
        for photo, row in zip(found.photos, rows, strict=True)
    }
    unreadable = {photo.origin: reason for photo, reason in zip(found.unreadable, found.reasons, strict=True)}
    return Predictions(model.name, guesses, unreadable)


def _files(path: Path) -> Iterator[str]:
    if not path.exists():
        raise PlacesbuildError(f"{path} does not exist.")
    if not path.is_dir():
        yield str(path)
        return
    folders, files = scan(path)
    yield from (str(path / name) for name in files if may_be_image(name))
    for folder in folders:
        yield from _files(path / folder)
