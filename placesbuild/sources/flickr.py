"""Flickr: the first 4,000 results by relevance, then the rest through windows of upload dates."""

import json
import os
import time
from dataclasses import asdict, dataclass, replace

from placesbuild.errors import UsageError
from placesbuild.provenance import Hit
from placesbuild.sources import fields
from placesbuild.sources.client import Busy, Client
from placesbuild.sources.fields import Record
from placesbuild.sources.licenses import PUBLIC_DOMAIN, allows
from placesbuild.sources.paging import Trail
from placesbuild.sources.source import Page, QueryRefused, SourceError, SourceOptions
from placesbuild.sources.transport import Reply

KEY_VARIABLE = "FLICKR_API_KEY"

_REACHABLE = 4000  # results of one search; later pages repeat
_FULL_WINDOW = 3000  # totals are unreliable, so windows are kept well under the limit
_SHORTEST_WINDOW = 60  # seconds
_FIRST_UPLOAD = 1_072_915_200  # 2004-01-01, before Flickr opened
_LICENSES = {
    "0": "all-rights-reserved",
    "1": "CC-BY-NC-SA-2.0",
    "2": "CC-BY-NC-2.0",
    "3": "CC-BY-NC-ND-2.0",
    "4": "CC-BY-2.0",
    "5": "CC-BY-SA-2.0",
    "6": "CC-BY-ND-2.0",
    "7": "no-known-restrictions",
    "8": PUBLIC_DOMAIN,  # a work of the United States government
    "9": "CC0-1.0",
    "10": "CC-PDM-1.0",
    "11": "CC-BY-4.0",
    "12": "CC-BY-SA-4.0",
    "13": "CC-BY-ND-4.0",
    "14": "CC-BY-NC-4.0",
    "15": "CC-BY-NC-SA-4.0",
    "16": "CC-BY-NC-ND-4.0",
}
# 1,024, 800, 640 and 500 pixels on the longer side. Flickr restricts downloads of larger sizes.
_RENDITIONS = ("url_l", "url_c", "url_z", "url_m")


@dataclass(frozen=True)
class _Position:
    trail: str = ""
    end: int = 0
    """The window's last second, in Unix time; 0 before the windows begin."""
    span: int = 0

    @property
    def start(self) -> int:
        return max(self.end - self.span + 1, _FIRST_UPLOAD)


class Flickr:
    name = "flickr"
    page_size = 500
    max_results = 1_000_000  # for planning only: date windows have no limit

    def __init__(self, options: SourceOptions) -> None:
        self._licenses = options.licenses
        # A key has 3,600 calls an hour.
        self._client = Client("Flickr", options.base_url or "https://api.flickr.com", options, pace=1.05)
        self._key = self._client.hide(os.environ.get(KEY_VARIABLE, "").strip())
        self.seconds_per_call = self._client.pace

    def require_access(self) -> None:
        if not self._key:
            raise UsageError(f"Flickr needs an API key in the environment variable {KEY_VARIABLE}.")

    def search(self, text: str, cursor: str | None) -> Page:
        position = _Position(**json.loads(cursor or "{}"))
        while True:
            photos = self._call(text, position)
            total = fields.number(photos.get("total"))
            if position.end and not position.trail and total >= _FULL_WINDOW and position.span > _SHORTEST_WINDOW:
                # In proportion to the excess, which at least halves it.
                span = (position.end - position.start + 1) * (_FULL_WINDOW // 2) // total
                position = replace(position, span=max(span, _SHORTEST_WINDOW))
                continue
            hits = tuple({hit.url: hit for hit in map(_hit, fields.records(photos.get("photo"))) if hit.url}.values())
            following = self._following(position, hits, photos)
            if hits or following is None:
                return Page(hits, json.dumps(asdict(following)) if following else None)
            position = following

    def _following(self, position: _Position, hits: tuple[Hit, ...], photos: Record) -> _Position | None:
        trail, total = Trail.parse(position.trail), fields.number(photos.get("total"))
        last_page = min(fields.number(photos.get("pages")), _REACHABLE // (fields.number(photos.get("perpage")) or 500))
        if trail.pages + 1 < last_page and (onward := trail.after(hits)):
            return replace(position, trail=onward)
        if not position.end:
            # Rounded up to about a year, so that a crawl that is run again meets the same windows.
            end = (int(time.time()) // 2**25 + 1) * 2**25
            return _Position(end=end, span=(end - _FIRST_UPLOAD) // 2) if total > _REACHABLE else None
        if position.start == _FIRST_UPLOAD:
            return None
        is_sparse = total < _FULL_WINDOW // 3 or not (hits or trail.pages)
        return _Position(end=position.start - 1, span=position.span * (2 if is_sparse else 1))

    def _call(self, text: str, position: _Position) -> Record:
        parameters: dict[str, str | int] = {
            "method": "flickr.photos.search",
            "api_key": self._key,
            "format": "json",
            "nojsoncallback": 1,
            "text": text,
            "sort": "relevance",
            "media": "photos",
            "content_types": 0,
            "safe_search": 1,
            "extras": ",".join(["license", "owner_name", *_RENDITIONS]),
            "per_page": self.page_size,
            "page": Trail.parse(position.trail).pages + 1,
        }
        if self._licenses:
            parameters["license"] = ",".join(id for id, name in _LICENSES.items() if allows(self._licenses, name))
        if position.end:
            parameters |= {"min_upload_date": position.start, "max_upload_date": position.end}
        reply = self._client.call(f"{self._client.endpoint('/services/rest')}/", parameters, self._judge)
        return fields.record(reply["photos"])

    def _judge(self, reply: Reply) -> None:
        code, message = fields.number(reply.body.get("code")), fields.text(reply.body.get("message"))
        if reply.status == 429:
            raise Busy("HTTP 429", throttled=True, park_seconds=3600)
        if reply.body.get("stat") != "fail":
            if reply.status == 200 and "photos" not in reply.body:
                raise Busy("its reply lists no photos")
        elif code in (10, 105) or (code in (0, 201) and "available" in message.lower()):
            raise Busy(message)
        elif code == 100:
            raise self._client.error(SourceError, f"does not accept the key in {KEY_VARIABLE}", message)
        elif code in (1, 3):
            raise self._client.error(QueryRefused, "refused a query", message)
        else:
            raise self._client.error(SourceError, f"answers with error {code}", message)


def _hit(photo: Record) -> Hit:
    url = next(filter(None, (fields.address(photo.get(size)) for size in _RENDITIONS)), "")
    page = f"https://www.flickr.com/photos/{fields.text(photo.get('owner'))}/{fields.text(photo.get('id'))}"
    license = _LICENSES.get(fields.text(photo.get("license")), "")
    return Hit(url, fields.credit(page, photo.get("title"), photo.get("ownername"), license))
