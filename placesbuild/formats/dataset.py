"""Labelled images, whatever holds them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from placesbuild.imaging.measurement import Measurement
from placesbuild.imaging.refs import ImageRef
from placesbuild.provenance import Credit

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST, NO_SPLIT = range(4)
"""As arrays hold them."""


class Sample(NamedTuple):
    ref: ImageRef
    origin: str
    """Names the image for people, and no other image: a URL, an absolute path, or `file#member`."""
    category: str
    split: str | None = None
    """One of SPLITS, where the dataset has splits of its own."""
    measurement: Measurement | None = None
    """Where the dataset already knows it."""
    credit: Credit = Credit()
    source: str = ""
    adjective: str = ""


@dataclass(frozen=True)
class Dataset:
    name: str
    path: Path
    format: str
    samples: Callable[[], Iterator[Sample]]
    """Streams, in the same order each time, with one spelling for each category."""


class Reader(Protocol):
    def __call__(self, path: Path) -> Callable[[], Iterator[Sample]] | None:
        """The samples at `path`, or None if it is not in this format."""
