"""What a crawl is told."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from placesbuild.errors import UsageError

DEFAULT_SOURCE = "commons"
DEFAULT_ADJECTIVES = "scenes"
DEFAULT_PER_CATEGORY = 1000


@dataclass(frozen=True)
class CrawlSettings:
    """Give either `categories`, to search, or `urls`."""

    categories: str | Path | Sequence[str] | None = None
    """A built-in list's name, a file, or the names."""
    adjectives: str | Path | Sequence[str] = DEFAULT_ADJECTIVES
    sources: Sequence[str] = (DEFAULT_SOURCE,)
    """Each is NAME or NAME=BASE_URL."""
    per_category: int = DEFAULT_PER_CATEGORY
    """Stop searching for a category when it has this many kept images."""
    urls: str | Path | None = None
    category: str | None = None
    """For the rows of `urls` that name none."""
    contact: str | None = None
    license: str | None = None
    """The licences to accept, with commas between."""
    min_size: int | None = None
    """None keeps the workspace's own, which at first is 200."""
    store_size: int | None = None
    """Shrink stored images to this shorter side."""
    per_host: int = 6
    timeout: float = 30.0
    """Seconds for one whole request."""
    allow_private_hosts: bool = False
    retry_failed: bool = False
    """Also try again what failed for good, such as 404."""

    def __post_init__(self) -> None:
        if (self.categories is None) == (self.urls is None):
            raise UsageError("A crawl needs either --categories or --urls, and not both.")
        if self.category is not None and self.urls is None:
            raise UsageError("--category goes with --urls; to search, use --categories.")
        if not self.sources or isinstance(self.sources, str):
            raise UsageError("A search needs a list of one source or more.")
        for option in ("per_category", "store_size", "per_host", "timeout"):
            value = getattr(self, option)
            if value is not None and not 0 < value < 1e9:
                raise UsageError(f"--{option.replace('_', '-')} must be above 0 and below a billion, not {value}.")
