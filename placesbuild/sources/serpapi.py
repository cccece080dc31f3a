"""Google Images and Bing Images through SerpApi."""

import os

from placesbuild.errors import UsageError
from placesbuild.provenance import Hit
from placesbuild.sources import fields
from placesbuild.sources.client import Busy, Client, Parameters
from placesbuild.sources.licenses import refuse_filter
from placesbuild.sources.paging import Trail
from placesbuild.sources.source import Page, SourceError, SourceOptions
from placesbuild.sources.transport import Reply

KEY_VARIABLE = "SERPAPI_API_KEY"

_MAX_PAGES = 100


class SerpApi:
    def __init__(self, engine: str, options: SourceOptions) -> None:
        self.name = f"serpapi-{engine}"
        refuse_filter(self.name, options.licenses)
        self._is_google = engine == "google"
        self.page_size = 100 if self._is_google else 35
        self.max_results = _MAX_PAGES * self.page_size
        self._client = Client("SerpApi", options.base_url or "https://serpapi.com", options, pace=2.0)
        self._key = self._client.hide(os.environ.get(KEY_VARIABLE, "").strip())
        self.seconds_per_call = self._client.pace

    def require_access(self) -> None:
        if not self._key:
            raise UsageError(f"SerpApi needs an API key in the environment variable {KEY_VARIABLE}.")

    def search(self, text: str, cursor: str | None) -> Page:
        """The cursor is the count of results so far, by which Bing pages, and the trail."""
        count, _, marks = (cursor or "0").partition(" ")
        trail = Trail.parse(marks)
        engine: Parameters = (
            {"engine": "google_images", "ijn": trail.pages, "image_type": "photo", "safe": "active"}
            if self._is_google
            else {"engine": "bing_images", "first": int(count) + 1, "count": self.page_size, "photo": "photo"}
        )
        parameters = {**engine, "q": text, "api_key": self._key}
        reply = self._client.call(self._client.endpoint("/search.json"), parameters, self._judge)
        results = fields.records(reply.get("images_results"))
        page_key = "link" if self._is_google else "source"
        hits = tuple(
            Hit(url, fields.credit(result.get(page_key), result.get("title")))
            for result in results
            if (url := fields.address(result.get("original"))).startswith(("http:", "https:"))
        )
        has_more = fields.record(reply.get("serpapi_pagination")).get("next") and trail.pages + 1 < _MAX_PAGES
        onward = trail.after(hits) if has_more else None
        return Page(hits, f"{int(count) + len(results)} {onward}" if onward else None)

    def _judge(self, reply: Reply) -> None:
        error = fields.text(reply.body.get("error"))
        if "run out of searches" in error:
            raise self._client.parked("has no searches left on this account", "", 0.0)
        if reply.status == 429:
            raise Busy(error or "HTTP 429", throttled=True, park_seconds=3600)
        if reply.status == 401:
            raise self._client.error(SourceError, f"does not accept the key in {KEY_VARIABLE}", error)
        # A search without hits has an error text too, but counts as a success.
        succeeded = fields.record(reply.body.get("search_metadata")).get("status") == "Success"
        if reply.status == 200 and not succeeded and "images_results" not in reply.body:
            raise Busy(error or "its reply lists no images")
