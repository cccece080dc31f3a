"""Training in memory, for a caller that only wants the model."""

from placesbuild.learn.models import Model
from placesbuild.learn.recipes import Recipe
from placesbuild.learn.training.batches import Speed
from placesbuild.learn.training.checkpoint import Checkpoint
from placesbuild.learn.training.loop import run_loop
from placesbuild.learn.training.partition import Labelled, in_digest_order
from placesbuild.learn.training.ranks import Ranks
from placesbuild.learn.training.start import starting_model


def fit(data: Labelled, recipe: Recipe, seed: int) -> Model:
    """Train without a run folder or validation, and keep the last epoch. The classes are named by their numbers."""
    model = starting_model(recipe, [str(label) for label in range(data.labels.max() + 1)], seed)
    nothing = Labelled(data.photos[:0], data.labels[:0])
    run_loop(model, in_digest_order(*data), nothing, recipe, seed, Ranks(), Speed(), Checkpoint())
    return model
