"""Google Images and Bing Images through a SearXNG server."""

import os
import re

from placesbuild.errors import UsageError
from placesbuild.provenance import Hit
from placesbuild.sources import fields
from placesbuild.sources.client import Busy, Client
from placesbuild.sources.fields import Record
from placesbuild.sources.licenses import refuse_filter
from placesbuild.sources.paging import Trail
from placesbuild.sources.source import Page, SourceError, SourceOptions
from placesbuild.sources.transport import Reply

URL_VARIABLE = "SEARXNG_URL"
PACE_VARIABLE = "SEARXNG_SECONDS_PER_CALL"

_MAX_PAGES = 50
_PAGE_SIZES = {"google": 100, "bing": 35}
_SUSPENSION = 180.0  # seconds for which the server rests an engine that was blocked
_COMMAND_MARKS = re.compile(r"(?<!\S)[!:<]+")


class Searxng:
    def __init__(self, engines: tuple[str, ...], options: SourceOptions) -> None:
        self.name = f"searxng-{engines[0]}" if len(engines) == 1 else "searxng"
        refuse_filter(self.name, options.licenses)
        self._engines = [f"{engine} images" for engine in engines]
        self.page_size = sum(_PAGE_SIZES[engine] for engine in engines)
        self.max_results = _MAX_PAGES * self.page_size
        base_url = options.base_url or os.environ.get(URL_VARIABLE, "").strip() or "http://127.0.0.1:8888"
        # A server on this machine is paced too: it passes every call on to Google or Bing.
        self.seconds_per_call = pace = _pace()
        self._client = Client("SearXNG", base_url, options, pace=pace, pace_on_loopback=pace)

    def require_access(self) -> None:
        """SearXNG has no keys."""

    def search(self, text: str, cursor: str | None) -> Page:
        trail = Trail.parse(cursor)
        # `categories` is left out: it would add every other image engine to those named.
        parameters: dict[str, str | int] = {
            "q": _COMMAND_MARKS.sub("", text),
            "format": "json",
            "engines": ",".join(self._engines),
            "pageno": trail.pages + 1,
            "safesearch": 2,
        }
        reply = self._client.call(self._client.endpoint("/search"), parameters, self._judge)
        hits = tuple(
            Hit(url, fields.credit(result.get("url"), result.get("title"), result.get("author")))
            for result in filter(self._was_asked_for, fields.records(reply["results"]))
            if (url := fields.address(result.get("img_src"))).startswith(("http:", "https:"))
        )
        return Page(hits, trail.after(hits) if trail.pages + 1 < _MAX_PAGES else None)

    def _was_asked_for(self, result: Record) -> bool:
        named = result.get("engines")
        engines = named if isinstance(named, list) else [result.get("engine")]
        return result.get("template") == "images.html" and any(engine in self._engines for engine in engines)

    def _judge(self, reply: Reply) -> None:
        if reply.status == 403:
            raise self._client.error(SourceError, "refuses JSON; add json to search.formats in its settings.yml")
        if reply.status == 429:
            raise self._client.parked("limits calls; turn off server.limiter in its settings.yml", "", 0.0)
        if reply.status != 200:
            return
        if "results" not in reply.body:
            raise Busy(fields.text(reply.body.get("error")) or "its reply lists no results")
        results = fields.records(reply.body["results"])
        if any(map(self._was_asked_for, results)):
            return
        if failures := self._failures(reply.body.get("unresponsive_engines")):
            raise Busy(failures, throttled=True, park_seconds=_SUSPENSION)
        if results:  # The server drops an engine that it does not know, and runs a web search.
            raise self._client.error(SourceError, f"has no engine named {' or '.join(map(repr, self._engines))}")

    def _failures(self, unresponsive: object) -> str:
        pairs = [pair for pair in unresponsive if isinstance(pair, list)] if isinstance(unresponsive, list) else []
        return "; ".join(", ".join(map(fields.text, pair)) for pair in pairs if pair and pair[0] in self._engines)


def _pace() -> float:
    given = os.environ.get(PACE_VARIABLE, "").strip() or "3"
    if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?", given):
        raise UsageError(f"{PACE_VARIABLE} must be a number of seconds, not '{given}'.")
    return float(given)
