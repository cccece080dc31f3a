"""What a search service must offer."""

import threading
from dataclasses import dataclass, field
from typing import Protocol

from placesbuild.errors import PlacesbuildError
from placesbuild.imaging.measurement import DEFAULT_MIN_SIZE
from placesbuild.provenance import Hit


@dataclass(frozen=True)
class SourceOptions:
    base_url: str | None = None
    contact: str | None = None
    """How the service can reach the person who runs the crawl."""
    licenses: tuple[str, ...] = ()
    """Licence families, as `licenses.parse_licenses` gives them; empty for any."""
    min_size: int = DEFAULT_MIN_SIZE
    timeout: float = 30.0
    stop: threading.Event = field(default_factory=threading.Event)
    """Set when the crawl ends; every wait is a wait on this."""


@dataclass(frozen=True)
class Page:
    hits: tuple[Hit, ...]
    """In rank order."""
    cursor: str | None
    """Where the next page starts; None after the last. It is stored, so it never holds a key."""


class Source(Protocol):
    """A class that is made from SourceOptions, without touching the network, and called from one thread."""

    @property
    def name(self) -> str: ...

    @property
    def page_size(self) -> int: ...

    @property
    def max_results(self) -> int:
        """For one query."""

    @property
    def seconds_per_call(self) -> float:
        """The pace that the service allows over a long crawl."""

    def require_access(self) -> None:
        """Raise UsageError if a key or a contact is missing. A dry run does not ask."""

    def search(self, text: str, cursor: str | None) -> Page:
        """Fetch one page, keeping the service's pace and retrying what is worth it."""


class SourceError(PlacesbuildError):
    """The source cannot be used in this run: a bad key, no connection, a ban."""


class SourceParked(SourceError):
    """Its quota is spent."""

    def __init__(self, message: str, seconds: float = 0.0) -> None:
        super().__init__(message)
        self.seconds = seconds
        """How long the service said to stay away; 0 if it did not say."""


class QueryRefused(PlacesbuildError):
    """The service will not answer this query, but may answer others."""
