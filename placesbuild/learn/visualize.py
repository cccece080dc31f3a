"""`visualize`: what one network has learned, or two side by side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.files import NOT_IN_JSON
from placesbuild.formats.photos import Photo, Photos, list_photos
from placesbuild.formats.readers import open_datasets
from placesbuild.formats.survey import survey
from placesbuild.learn.defaults import VISUALIZED_IMAGES, VISUALIZED_UNITS
from placesbuild.learn.models import Model, load_model
from placesbuild.learn.training.pack import Pixels, pack
from placesbuild.learn.units import Floats, activation_map, choose_layers, first_filters, unit_responses
from placesbuild.strata import first_of_each, places, random_places

_MOST_IN_MEAN = 100
_TOP_SHOWN = 5
_MAPS_SHOWN = 8
_PREVIEW_SIDE = 96


@dataclass(frozen=True)
class Unit:
    number: int
    top_images: list[str]
    """The origins of those that excite it most."""
    mean_image: Floats = field(metadata=NOT_IN_JSON)
    previews: NDArray[np.uint8] = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class ClassMap:
    origin: str
    label: str
    predicted: str
    probability: float
    pixels: NDArray[np.uint8] = field(metadata=NOT_IN_JSON)
    evidence: Floats = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class ModelView:
    model: str
    layers: dict[str, list[Unit]]
    class_maps: list[ClassMap]
    """Empty for a model that names no classes."""
    filters: Floats = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True)
class Visualization:
    datasets: list[str]
    images: int
    images_in_mean: int
    models: list[ModelView]


def visualize(
    model: Path | str,
    datasets: Sequence[Path | str] | Path | str,
    *,
    beside: Path | str | None = None,
    layers: Sequence[str] = (),
    units: int = VISUALIZED_UNITS,
    images: int = VISUALIZED_IMAGES,
    seed: int = 0,
) -> Visualization:
    """Show the networks the same images: at most `images`, drawn evenly from the datasets and their classes."""
    if not 1 <= units <= 64 or images < 1:
        raise UsageError("--units must be from 1 to 64, and --images 1 or more.")
    opened = open_datasets(datasets)
    models = [load_model(name) for name in (model, beside) if name is not None]
    if unknown := [name for name in layers if not any(choose_layers(each, [name]) for each in models)]:
        usual = ", ".join(choose_layers(models[0]))
        raise UsageError(f"There is no layer called {unknown[0]}; those of {models[0].name} include {usual}.")
    random = np.random.default_rng(seed)
    drawn = survey(_in_turn(list_photos(*(dataset.samples() for dataset in opened)), random)[:images]).photos
    photos = drawn[first_of_each(drawn.fingerprints)]
    if not photos:
        raise PlacesbuildError(f"None of the images of {opened[0].path} can be read.")
    # The mean of most of the images would look the same for every unit.
    in_mean = min(_MOST_IN_MEAN, max(1, len(photos) // 10))
    views = [_view(each, photos, list(dict.fromkeys(layers)), units, in_mean) for each in models]
    return Visualization([dataset.name for dataset in opened], len(photos), in_mean, views)


def _in_turn(photos: Photos, random: np.random.Generator) -> Photos:
    """Shuffled so that the datasets take turns, and within each its classes do."""
    count = len(photos.category_names)
    within_class = random_places(photos.datasets.astype(np.int64) * count + photos.categories, random)
    photos = photos[np.lexsort((random.permutation(count)[photos.categories], within_class))]
    return photos[np.lexsort((photos.datasets, places(photos.datasets)))]


def _view(model: Model, photos: Photos, names: Sequence[str], units: int, in_mean: int) -> ModelView:
    responses = unit_responses(model, choose_layers(model, names), list(photos.refs()))
    ranked = {
        (layer, int(unit)): np.argsort(-values[:, unit], kind="stable")[: max(in_mean, _TOP_SHOWN)]
        for layer, values in responses.items()
        for unit in _spread_units(values, units)
    }
    needed = np.unique(np.concatenate([np.empty(0, np.int64), *ranked.values()]))
    shape = (len(needed), _PREVIEW_SIDE, _PREVIEW_SIDE, len(model.preprocessing.mean))
    previews = pack(photos[needed], Pixels(replace(model.preprocessing, size=_PREVIEW_SIDE))).reshape(shape)
    layers: dict[str, list[Unit]] = defaultdict(list)
    for (layer, number), rows in ranked.items():
        best = previews[np.searchsorted(needed, rows)]
        origins = [photo.origin for photo in photos[rows[:_TOP_SHOWN]]]
        layers[layer].append(Unit(number, origins, best[:in_mean].mean(0, np.float32), best[:_TOP_SHOWN]))
    maps = [_class_map(model, photo) for photo in photos[:_MAPS_SHOWN]] if model.classes else []
    return ModelView(model.name, dict(layers), maps, first_filters(model))


def _spread_units(responses: Floats, count: int) -> NDArray[np.intp]:
    """Evenly spaced, so as not to flatter the network. A unit that never changes has no top images."""
    alive = np.flatnonzero(np.ptp(responses, axis=0))
    return alive[np.linspace(0, len(alive) - 1, min(count, len(alive))).round().astype(np.intp)]


def _class_map(model: Model, photo: Photo) -> ClassMap:
    pixels = model.preprocessing.pixels(photo.ref.read())
    best, probability, evidence = activation_map(model, pixels)
    return ClassMap(photo.origin, photo.category, model.classes[best], probability, pixels, evidence)
