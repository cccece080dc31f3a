"""Training in memory, for a caller that only wants the model."""

from collections.abc import Sequence
from pathlib import Path

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.matching import load_map
from placesbuild.formats.survey import Photo
from placesbuild.learn.defaults import DEFAULT_RECIPE
from placesbuild.learn.models import Model
from placesbuild.learn.recipes import Recipe, load_recipe
from placesbuild.learn.training.batches import Speed
from placesbuild.learn.training.checkpoint import Checkpoint
from placesbuild.learn.training.loop import run_loop
from placesbuild.learn.training.partition import label
from placesbuild.learn.training.ranks import Ranks
from placesbuild.learn.training.start import starting_model


def fit(
    train_photos: Sequence[Photo],
    val_photos: Sequence[Photo],
    classes: Sequence[str],
    recipe: Recipe | Path | str = DEFAULT_RECIPE,
    seed: int = 0,
) -> Model:
    """Train without a run folder. Photos of other classes are ignored; without validation, the last epoch is kept."""
    recipe, names = load_recipe(recipe), load_map(None)
    training, validation = (label(photos, classes, names) for photos in (train_photos, val_photos))
    if len(set(training.labels.tolist())) < 2:
        raise PlacesbuildError("Training needs images of two classes or more.")
    model = starting_model(recipe, classes, seed)
    run_loop(model, training, validation, recipe, seed, Ranks(), Speed(), Checkpoint())
    return model
