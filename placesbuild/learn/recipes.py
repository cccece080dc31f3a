"""Training recipes: the TOML files of `manifests/recipes`, or the user's own."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from placesbuild import manifests
from placesbuild.errors import UsageError

_SMALLEST_SIZE, _LARGEST_SIZE = 8, 1024


@dataclass(frozen=True)
class Augmentation:
    area: tuple[float, float] | None = None
    """The range of a crop's share of the stored image. Without it, crops are not rescaled."""
    aspect: float = 1.0
    """The most by which a crop is wider than tall, or taller than wide."""
    rotate: float = 0.0
    """Degrees, either way."""
    shift: float = 0.0
    """A share of the side, either way."""
    mirror: bool = False
    upside_down: bool = False
    colour: float = 0.0
    """The most by which brightness, contrast and saturation change, as a share."""


@dataclass(frozen=True)
class Recipe:
    model: str
    epochs: int
    batch_size: int
    """Over all ranks together."""
    learning_rate: float
    pretrained: bool = False
    frozen: float = 0.0
    """The share of a pretrained network's blocks, from the input up, that are left as they are."""
    size: int | None = None
    """Without it, the model's own."""
    crop: float = 1.0
    """The share of the stored image's side that `size` covers."""
    squash: bool = True
    grey: bool = False
    min_steps: int = 0
    """A small dataset gets more epochs, until it has had this many steps."""
    optimiser: Literal["sgd", "adamw", "rmsprop"] = "adamw"
    head_learning_rate: float | None = None
    momentum: float = 0.9
    weight_decay: float = 0.0
    schedule: Literal["cosine", "thirds", "constant"] = "cosine"
    warmup: float = 0.0
    """The share of the steps over which the rate rises from zero."""
    label_smoothing: float = 0.0
    balance: bool = False
    """Weigh the loss so that each class counts the same."""
    augmentation: Augmentation = Augmentation()


def load_recipe(
    recipe: Recipe | Path | str,
    *,
    model: str | None = None,
    size: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
) -> Recipe:
    """Read a NAME|FILE argument, apply the overrides and check the result."""
    if not isinstance(recipe, Recipe):
        recipe = manifests.read_settings(manifests.locate("recipes", recipe), Recipe)
    if model is not None and model != recipe.model:
        recipe = replace(recipe, model=model, size=None if recipe.pretrained else recipe.size)
    if size is not None:
        recipe = replace(recipe, size=size)
    if epochs is not None:
        recipe = replace(recipe, epochs=epochs, min_steps=0)
    if batch_size is not None:
        recipe = replace(recipe, batch_size=batch_size)
    if learning_rate is not None:
        head = recipe.head_learning_rate
        scaled = head * learning_rate / recipe.learning_rate if head and recipe.learning_rate else head
        recipe = replace(recipe, learning_rate=learning_rate, head_learning_rate=scaled)
    _check(recipe)
    return recipe


def _check(recipe: Recipe) -> None:
    augmentation = recipe.augmentation
    smallest, largest = augmentation.area or (1, 1)
    rules = {
        "epochs must be 1 or more": recipe.epochs >= 1,
        "batch_size must be 2 or more": recipe.batch_size >= 2,
        "learning_rate must be above 0": 0 < recipe.learning_rate < math.inf,
        "head_learning_rate must be above 0": recipe.head_learning_rate is None
        or 0 < recipe.head_learning_rate < math.inf,
        f"size must be from {_SMALLEST_SIZE} to {_LARGEST_SIZE}": recipe.size is None
        or _SMALLEST_SIZE <= recipe.size <= _LARGEST_SIZE,
        "crop must be from 0.5 to 1": 0.5 <= recipe.crop <= 1,
        "frozen must be from 0 to 1": 0 <= recipe.frozen <= 1,
        "frozen needs pretrained = true": recipe.pretrained or not recipe.frozen,
        "grey needs pretrained = false": not (recipe.pretrained and recipe.grey),
        "momentum must be from 0 to below 1": 0 <= recipe.momentum < 1,
        "weight_decay must be 0 or more": 0 <= recipe.weight_decay < math.inf,
        "warmup must be from 0 to below 1": 0 <= recipe.warmup < 1,
        "label_smoothing must be from 0 to below 1": 0 <= recipe.label_smoothing < 1,
        "augmentation.area must be two rising shares, above 0 and at most 4": 0 < smallest <= largest <= 4,
        "augmentation.aspect must be from 1 to 4": 1 <= augmentation.aspect <= 4,
        "augmentation.rotate must be from 0 to 180": 0 <= augmentation.rotate <= 180,
        "augmentation.shift must be from 0 to 0.5": 0 <= augmentation.shift <= 0.5,
        "augmentation.colour must be from 0 to 1": 0 <= augmentation.colour <= 1,
    }
    if broken := [rule for rule, kept in rules.items() if not kept]:
        raise UsageError(f"In the recipe, {'; '.join(broken)}.")
