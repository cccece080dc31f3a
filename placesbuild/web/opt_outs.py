"""The ways in which a site says no: robots.txt, X-Robots-Tag, and "photo unavailable" addresses."""

import re
from collections.abc import Iterable

from protego import Protego

from placesbuild.web.identity import PRODUCT

ROBOTS_BYTES = 512 * 1024
_REFUSALS = {"noai", "noimageai", "noindex", "noimageindex", "none"}
# These directives hold a colon too, so they must not be taken for the name of a crawler.
_DIRECTIVES_WITH_VALUES = {"max-image-preview", "max-snippet", "max-video-preview", "unavailable_after"}
_CRAWLER_NAME = re.compile(r"[a-z][\w.-]*|\*")
_PLACEHOLDER_URL = re.compile(r"photo_unavailable|//i\.imgur\.com/removed\.png")


class Robots:
    """One site's rules. A page that holds no rules allows everything."""

    def __init__(self, body: bytes) -> None:
        self._rules = Protego.parse(body.decode("utf-8-sig", errors="replace")) if body else None

    def allow(self, url: str) -> bool:
        return self._rules is None or self._rules.can_fetch(url, PRODUCT)

    @property
    def delay(self) -> float:
        """Seconds between requests."""
        return (self._rules and self._rules.crawl_delay(PRODUCT)) or 0.0


def refusing_tag(headers: Iterable[str]) -> str | None:
    """The X-Robots-Tag directive, if any, that forbids us to keep the image."""
    for header in headers:
        for_us = True
        for directive in header.lower().split(","):
            name, colon, rest = (part.strip() for part in directive.partition(":"))
            if colon and name not in _DIRECTIVES_WITH_VALUES and _CRAWLER_NAME.fullmatch(name):
                for_us, name = name in (PRODUCT, "*"), rest
            if for_us and (refusals := _REFUSALS.intersection(name.split())):
                return min(refusals)
    return None


def is_placeholder_url(url: str) -> bool:
    return bool(_PLACEHOLDER_URL.search(url))
