"""A task that a tiny network learns in a second, and recipes to match."""

from dataclasses import replace

import numpy as np
from PIL import Image

from placesbuild.learn.recipes import Augmentation, Recipe
from tests.support import encoded, write_files

COLOURS = {"red": (200, 60, 60), "green": (60, 200, 60), "blue": (60, 60, 200), "grey": (130, 130, 130)}
QUICK = Recipe("mlp", epochs=3, batch_size=8, learning_rate=1e-3, size=8, augmentation=Augmentation(mirror=True))
# With batch norm.
RESNET = replace(
    QUICK, model="test_resnet", size=32, augmentation=Augmentation((0.5, 1), 1.3, 10, 0.1, True, colour=0.2)
)


def swatch(colour, seed, size=64):
    """A blotchy picture of one colour; each seed has its own perceptual hash."""
    blotches = np.random.default_rng([seed, *COLOURS[colour]]).integers(-50, 50, (8, 8, 1)) + COLOURS[colour]
    return Image.fromarray(blotches.astype(np.uint8)).resize((size, size), Image.BICUBIC)


def write_swatches(root, folders, count=20, first=0):
    """`folders` maps each class folder to its colour."""
    numbers = range(first, first + count)
    files = {f"{name}/{n}.png": encoded(swatch(colour, n), "PNG") for name, colour in folders.items() for n in numbers}
    return write_files(root, files)


def three_colours(root, **options):
    return write_swatches(root, {name: name for name in ("red", "green", "blue")}, **options)
