"""Screening's options. This module is light, so that the command line can show the defaults."""

from dataclasses import dataclass

from placesbuild.errors import UsageError
from placesbuild.learn.defaults import DEFAULT_MODEL

NO_TEACHER = "none"


@dataclass(frozen=True)
class ScreenSettings:
    model: str = DEFAULT_MODEL
    """The fast model, whose features every image gets."""
    teacher: str = "google/siglip-base-patch16-224"
    """The image-text model, or `none`."""
    sample: int = 20
    """Images for each category that the teacher looks at. It sees at least ten times this many in all."""
    threshold: float = 0.6
    """An image is rejected where the chance that its label is right is lower."""

    def __post_init__(self) -> None:
        if self.sample < 1:
            raise UsageError(f"The teacher's sample must be at least 1, not {self.sample}.")
        if not 0 <= self.threshold <= 1:
            raise UsageError(f"The threshold is a chance from 0 to 1, not {self.threshold}.")
