"""Wikimedia Commons, or any other MediaWiki."""

import html
import json
import re
from urllib.parse import urlsplit

from placesbuild.errors import UsageError
from placesbuild.provenance import Hit
from placesbuild.sources import fields
from placesbuild.sources.client import Busy, Client, NoSuchService, Parameters
from placesbuild.sources.fields import Record
from placesbuild.sources.licenses import family_of
from placesbuild.sources.source import Page, QueryRefused, SourceError, SourceOptions
from placesbuild.sources.transport import Reply

_API = "https://commons.wikimedia.org/w/api.php"
_THUMBNAIL_WIDTHS = (960, 1280, 1920, 3840)  # Wikimedia serves only its standard widths
_MAX_REPLIES_PER_PAGE = 20
_WORTH_RETRYING = re.compile(r"readonly|too-busy|backend-error|internal_api_error|search-error")
_ABOUT_THE_QUERY = re.compile(r"^cirrussearch-|too[-_]?long|nosrsearch|missingparam")
_PICTURE_TYPE = re.compile(r"image/(jpeg|png|gif|webp|tiff|avif|(x-)?bmp)|")
_CONTACT = re.compile(r"\S@\S+\.\S|https?://\S|\w\.[a-z]{2,}|User:\S", re.IGNORECASE)


class Commons:
    name = "commons"
    page_size = 50  # one reply has thumbnails for no more
    max_results = 10_000

    def __init__(self, options: SourceOptions) -> None:
        self._options = options
        # Under 200 calls a minute, and five seconds' rest after a slow one, as the robot policy asks.
        self._client = Client("Commons", options.base_url or _API, options, pace=0.35, rest_after_slow_call=5.0)
        self.seconds_per_call = self._client.pace
        self._api = ""
        self._extensions: set[str] | None = None
        """Of the wiki; None if it does not tell."""

    def require_access(self) -> None:
        if not self._client.on_loopback and not _CONTACT.search(self._options.contact or ""):
            raise UsageError(
                "Wikimedia requires a way to reach whoever runs a crawl: "
                "give your e-mail address or web page with --contact."
            )

    def search(self, text: str, cursor: str | None) -> Page:
        position: Record = json.loads(cursor) if cursor else {}
        reply = self._first_call(text, position) if not self._api else None
        reply = reply or self._call(self._api, self._parameters(text, position))
        files, following = self._whole_batch(text, position, reply)
        hits = tuple(filter(None, map(self._hit, sorted(files, key=lambda file: fields.number(file.get("index"))))))
        if following and fields.number(following.get("gsroffset")) < self.max_results:
            onward = {key: position[key] for key in position.keys() & {"gsrwhat"}} | following
            return Page(hits, json.dumps(onward, sort_keys=True) if onward != position else None)
        if self._searches_titles_apart and "gsrwhat" not in position:
            descriptions = json.dumps({"gsrwhat": "text"})
            return Page(hits, descriptions) if hits else self.search(text, descriptions)
        return Page(hits, None)

    @property
    def _searches_titles_apart(self) -> bool:
        """MediaWiki's built-in search looks in titles or in descriptions, never in both at once."""
        return self._extensions is not None and "CirrusSearch" not in self._extensions

    def _first_call(self, text: str, position: Record) -> Record | None:
        """Find the API and learn its search engine. The reply is of use if that changes nothing in the search."""
        parameters = self._parameters(text, position)
        *others, last = self._addresses()
        for api in (*others, last):
            try:
                reply = self._call(api, {**parameters, "meta": "siteinfo", "siprop": "extensions"})
                break
            except NoSuchService:
                if api == last:
                    raise
        self._api = api
        if "extensions" in (query := fields.record(reply.get("query"))):
            self._extensions = {fields.text(extension.get("name")) for extension in fields.records(query["extensions"])}
        return reply if self._parameters(text, position) == parameters else None

    def _addresses(self) -> list[str]:
        base = self._client.base_url.rstrip("/")
        if base.endswith(".php"):
            return [re.sub(r"index\.php$", "api.php", base)]
        usual = [f"{base}/w/api.php", f"{base}/api.php"]
        return usual[::-1] if urlsplit(base).path else usual

    def _parameters(self, text: str, position: Record) -> Parameters:
        wide_enough = (width for width in _THUMBNAIL_WIDTHS if width >= 2 * self._options.min_size)
        return {
            "action": "query",
            "format": "json",
            "formatversion": 2,
            "maxlag": 5,
            "generator": "search",
            # Filters come first, where a stray quotation mark in the text cannot enclose them.
            "gsrsearch": " ".join([*self._filters(), text]),
            "gsrnamespace": 6,
            "gsrlimit": self.page_size,
            "prop": "imageinfo",
            "iiprop": "url|size|mime|extmetadata",
            "iiurlwidth": next(wide_enough, _THUMBNAIL_WIDTHS[-1]),
            "iiextmetadatafilter": "Artist|Attribution|License|LicenseShortName|LicenseUrl",
            **({"gsrwhat": "title"} if self._searches_titles_apart else {}),
            **position,
        }

    def _filters(self) -> list[str]:
        """Only these extensions read them; another engine would look for them as words."""
        extensions, families, size = self._extensions or set(), set(self._options.licenses), self._options.min_size
        if "CirrusSearch" not in extensions:
            return []
        filters = ["filetype:bitmap", f"filew:>{size}", f"fileh:>{size}"]
        if "WikibaseMediaInfo" in extensions and families:
            if families <= {"cc0", "pd"}:
                filters.append("haslicense:unrestricted")
            elif families == {"by"}:
                filters.append("haslicense:attribution")
        return filters

    def _whole_batch(self, text: str, position: Record, reply: Record) -> tuple[list[Record], Record]:
        """The files of one page, whose details may be spread over several replies, and where the next starts."""
        files: dict[str, Record] = {}
        for _ in range(_MAX_REPLIES_PER_PAGE):
            pages = fields.record(reply.get("query")).get("pages")
            for file in fields.records(list(pages.values()) if isinstance(pages, dict) else pages):
                key = fields.text(file.get("pageid") or file.get("title")) or str(len(files))
                files[key] = file | files.get(key, {})  # The first details are those of the current upload.
            following = fields.record(reply.get("continue"))
            if "batchcomplete" in reply or following.keys() <= {"continue", "gsroffset"}:
                return list(files.values()), following
            reply = self._call(self._api, self._parameters(text, position | following))
        return list(files.values()), {}

    def _hit(self, file: Record) -> Hit | None:
        info = next(iter(fields.records(file.get("imageinfo"))), {})
        url = self._rendition(info)
        if not url or not _PICTURE_TYPE.fullmatch(fields.text(info.get("mime"))):
            return None
        facts = {
            key: fields.text(fields.record(fact).get("value"))
            for key, fact in fields.record(info.get("extmetadata")).items()
        }
        # The short name alone tells a ported licence, such as CC BY-SA 3.0 de, from the generic one.
        names = [_plain(facts[key]) for key in ("LicenseShortName", "License", "LicenseUrl") if facts.get(key)]
        license = next(filter(family_of, names), names[0] if names else "")
        title = fields.text(file.get("title")).split(":", 1)[-1]
        author = _plain(facts.get("Attribution") or facts.get("Artist", ""))
        return Hit(url, fields.credit(info.get("descriptionurl"), title, author, license, facts.get("LicenseUrl")))

    def _rendition(self, info: Record) -> str:
        """The thumbnail, unless it is of a panorama that only the original shows tall enough."""
        original, thumbnail = fields.address(info.get("url")), fields.address(info.get("thumburl"))
        too_low = 0 < fields.number(info.get("thumbheight")) < self._options.min_size
        if too_low and fields.number(info.get("height")) >= self._options.min_size and info.get("mime") != "image/tiff":
            return original or thumbnail
        return thumbnail or original

    def _call(self, api: str, parameters: Parameters) -> Record:
        return self._client.call(api, parameters, self._judge)

    def _judge(self, reply: Reply) -> None:
        error = fields.record(reply.body.get("error"))
        code = fields.text(error.get("code"))
        detail = f"{fields.text(error.get('info')).rstrip('.')} ({code})"
        if "error" not in reply.body:
            is_other_json = reply.body and not reply.body.keys() & {"query", "batchcomplete", "continue", "warnings"}
            is_page = not self._api and "html" in reply.headers.get("content-type", "") and not reply.body
            if reply.status == 200 and (is_other_json or is_page):
                raise self._client.error(NoSuchService, "does not answer as a MediaWiki API; give its api.php URL")
        elif code in ("ratelimited", "maxlag"):
            raise Busy(detail, throttled=True)
        elif _WORTH_RETRYING.search(code):
            raise Busy(detail)
        elif _ABOUT_THE_QUERY.search(code):
            raise self._client.error(QueryRefused, "refused a query", detail)
        elif reply.status == 200:
            raise self._client.error(SourceError, "answers with an error", detail if error else reply.body["error"])


def _plain(markup: str) -> str:
    """The text of a piece of HTML."""
    spaced = re.sub(r"<(br|/?(p|div|li|td|th|dd|dt))\b[^<>]*>", " ", markup)
    return " ".join(html.unescape(re.sub(r"<[^<>]*>", "", spaced)).split())
