"""Progress on standard error, with a rate and the time left."""

import sys
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from tqdm import tqdm


def progress(description: str, total: int | None, unit: str = "images") -> "tqdm[NoReturn]":
    """Return a bar to use as a context manager. Work that ends quickly shows nothing."""
    from tqdm import tqdm

    # A log file gets a line now and then instead of ten redraws a second.
    interactive = sys.stderr.isatty()
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        delay=0.5 if interactive else 3,
        mininterval=0.1 if interactive else 5,
        miniters=0,
        smoothing=0.1,
        leave=not interactive,
        position=None if interactive else 0,
        bar_format=None
        if interactive
        else "{desc}: {n_fmt}/{total_fmt} [{elapsed}<{remaining}, {rate_fmt}{postfix}]\n",
        dynamic_ncols=True,
    )
