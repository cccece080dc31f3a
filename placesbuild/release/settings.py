"""What `split` can be told. This module is light, since the command line imports it."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from placesbuild.errors import UsageError

Format = Literal["imagefolder", "places", "parquet", "webdataset", "hdf5", "urls"]
Fit = Literal["shorter", "crop", "stretch"]
ImageFormat = Literal["jpeg", "png"]
Amount = int | float
"""Images in each category: a whole number of them, or a fraction below 1."""

_LONGEST_SIDE = 8192


@dataclass(frozen=True)
class SplitSettings:
    """A count that is None comes from the preset or, with none, from the rule of 80/10/10."""

    preset: str | None = None
    scale: float = 1.0
    """Multiplies the preset's counts."""
    val: Amount | None = None
    test: Amount | None = None
    min_train: int | None = None
    max_train: int | None = None
    common_with: tuple[str, ...] = ()
    """Datasets that must each have a category for it to be released."""
    common_min: int = 1
    """The images that each of those needs in the category."""
    map: str | None = None
    like: str | None = None
    """An earlier release, or its URL list, whose images and splits are repeated."""
    reassign: bool = False
    """Forget the splits of the workspace's earlier releases."""
    seed: int = 0
    hash_only: bool = False
    format: Format = "imagefolder"
    resize: int | None = None
    fit: Fit = "shorter"
    image_format: ImageFormat | None = None
    quality: int = 90
    """Of the JPEG files that have to be encoded."""
    shard_size: int | None = None
    name: str | None = None
    """The title of the dataset card."""

    def __post_init__(self) -> None:
        for option, choices in (("format", Format), ("fit", Fit), ("image_format", ImageFormat)):
            if getattr(self, option) not in (None, *get_args(choices)):
                _refuse(option, f"one of {', '.join(get_args(choices))}", getattr(self, option))
        for option in ("val", "test"):
            check_amount(option, getattr(self, option))
        for option in ("min_train", "max_train", "common_min", "shard_size"):
            if (count := getattr(self, option)) is not None and count < 1:
                _refuse(option, "at least 1", count)
        if self.resize is not None and not 1 <= self.resize <= _LONGEST_SIDE:
            _refuse("resize", f"from 1 to {_LONGEST_SIDE}", self.resize)
        if not 1 <= self.quality <= 100:
            _refuse("quality", "from 1 to 100", self.quality)
        if not 0 < self.scale < math.inf:
            _refuse("scale", "above 0", self.scale)
        self._check_combinations()

    def _check_combinations(self) -> None:
        if self.scale != 1 and not self.preset:
            raise UsageError("--scale multiplies the counts of a preset, so it needs --preset.")
        if self.fit != "shorter" and not self.resize:
            raise UsageError(f"--fit {self.fit} needs --resize, which gives the side of the square.")
        if self.format == "urls" and (self.resize or self.image_format):
            raise UsageError("A URL list holds no images, so --resize and --image-format do not apply to it.")
        counts = (self.preset, self.val, self.test, self.min_train, self.max_train)
        if self.like and any(count is not None for count in counts):
            raise UsageError("--like repeats another release's splits, so it takes no preset and no counts.")


def check_amount(option: str, amount: Amount | None) -> None:
    if amount is not None and not 0 <= amount < (1 if isinstance(amount, float) else math.inf):
        _refuse(option, "a whole number of images or a fraction below 1", amount)


def _refuse(option: str, expected: str, value: object) -> None:
    raise UsageError(f"--{option.replace('_', '-')} must be {expected}, not {value}.")
