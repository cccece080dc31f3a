"""The review app's options. This module is light, so that the command line can show the defaults."""

from dataclasses import dataclass

from placesbuild.errors import UsageError

DEFAULT_PORT = 8642
DEFAULT_TRIALS = 20
CONTROLS = 10
"""Control images in a batch: the fewest of which one can be missed at the pass mark of 90%."""
_LARGEST_BATCH = 2000


@dataclass(frozen=True)
class ReviewSettings:
    target: float = 0.95
    """The precision that the whole interval must reach."""
    batch_size: int = 96
    """Images in a batch, control images included."""

    def __post_init__(self) -> None:
        if not 0 < self.target < 1:
            raise UsageError(f"The target is a precision between 0 and 1, such as 0.95, not {self.target}.")
        if not 1 <= self.batch_size <= _LARGEST_BATCH:
            raise UsageError(f"A batch holds from 1 to {_LARGEST_BATCH:,} images, not {self.batch_size}.")
