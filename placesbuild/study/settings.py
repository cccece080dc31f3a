"""Defaults that the measures and their commands share."""

from typing import Literal

from placesbuild.errors import UsageError
from placesbuild.learn.defaults import DEFAULT_MODEL

DEFAULT_JUDGES = (DEFAULT_MODEL, "resnet18.a1_in1k")
"""A self-supervised transformer and a supervised convolutional network."""
DEFAULT_PAIRS = 4
MOST_PAIRS = 32
DEFAULT_REPEATS = 5
MOST_REPEATS = 100
_SMALLEST_C, _LARGEST_C = 1e-4, 1e4

Classifier = Literal["svm", "cnn"]
Colour = Literal["auto", "colour", "grey"]
Origin = Literal["source", "adjective"]


def check_fitting(c: float, repeats: int | None) -> None:
    if not _SMALLEST_C <= c <= _LARGEST_C:
        raise UsageError(f"--c must be from {_SMALLEST_C:g} to {_LARGEST_C:g}, not {c:g}.")
    if repeats is not None and not 1 <= repeats <= MOST_REPEATS:
        raise UsageError(f"--repeats must be from 1 to {MOST_REPEATS}, not {repeats}.")
