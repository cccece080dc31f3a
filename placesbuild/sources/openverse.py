"""Openverse, without a key or as a registered application."""

import json
import os
import re
import time

from placesbuild.errors import UsageError
from placesbuild.provenance import Hit
from placesbuild.sources import fields
from placesbuild.sources.client import Busy, Client
from placesbuild.sources.fields import Record
from placesbuild.sources.source import Page, QueryRefused, SourceError, SourceOptions
from placesbuild.sources.transport import Reply
from placesbuild.web.retry_after import seconds_to_wait

ID_VARIABLE = "OPENVERSE_CLIENT_ID"
SECRET_VARIABLE = "OPENVERSE_CLIENT_SECRET"

_DAY = 86_400  # seconds
_LONGEST_QUERY = 200  # characters; Openverse cuts a longer one without saying so
_KEYLESS_PAGE = 20
_REGISTERED_PAGE = 48  # 50 is allowed, but five pages of it would pass the depth of 240
_THUMBNAIL_WIDTH = 1280
_WIKIMEDIA_ORIGINAL = re.compile(
    r"https://upload\.wikimedia\.org/wikipedia/commons/(\w/\w\w)/([^/?]{1,150}\.(?:jpe?g|png))", re.IGNORECASE
)


class _TokenExpired(Exception):
    pass


class _PageTooLarge(Exception):
    pass


class Openverse:
    name = "openverse"
    max_results = 240

    def __init__(self, options: SourceOptions) -> None:
        self._options = options
        self._id, secret = (os.environ.get(name, "").strip() for name in (ID_VARIABLE, SECRET_VARIABLE))
        # Registered: 100 calls a minute and 10,000 a day. Keyless: 20 and 200.
        pace, calls_a_day = (0.65, 10_000) if self._id else (3.1, 200)
        self._client = Client("Openverse", options.base_url or "https://api.openverse.org", options, pace=pace)
        self._client.hide(self._id)
        self._secret = self._client.hide(secret)
        self._images = f"{self._client.endpoint('/v1/images')}/"
        self._token, self._token_expires = "", 0.0
        self.page_size = _REGISTERED_PAGE if self._id else _KEYLESS_PAGE
        self.seconds_per_call = 0.0 if self._client.on_loopback else _DAY / calls_a_day

    def require_access(self) -> None:
        if bool(self._id) != bool(self._secret):
            raise UsageError(f"Openverse needs both {ID_VARIABLE} and {SECRET_VARIABLE}, or neither.")

    def search(self, text: str, cursor: str | None) -> Page:
        """The cursor counts results, not pages: the next run may have another page size."""
        if len(text) > _LONGEST_QUERY:
            raise self._client.error(QueryRefused, f"takes no query over {_LONGEST_QUERY} characters")
        page, seen = divmod(int(cursor or 0), self.page_size)
        try:
            reply = self._call(text, page + 1)
        except _PageTooLarge:
            self.page_size = _KEYLESS_PAGE
            return self.search(text, cursor)
        results = fields.records(reply["results"])
        reached = (page + 1) * self.page_size
        has_more = results and page + 1 < fields.number(reply.get("page_count")) and reached < self.max_results
        return Page(tuple(hit for hit in map(self._hit, results[seen:]) if hit.url), str(reached) if has_more else None)

    def _call(self, text: str, page: int) -> Record:
        parameters: dict[str, str | int] = {"q": text, "page": page, "page_size": self.page_size}
        if families := self._options.licenses:
            parameters["license"] = ",".join("pdm" if family == "pd" else family for family in families)
        for _ in range(2):
            try:
                return self._client.call(self._images, parameters, self._judge, headers=self._authorization())
            except _TokenExpired:
                self._token_expires = 0.0
        raise self._client.error(SourceError, "does not accept the token that it gave")

    def _authorization(self) -> dict[str, str]:
        if not self._id:
            return {}
        if time.time() >= self._token_expires:
            url = self._images.removesuffix("images/") + "auth_tokens/token/"
            form = {"client_id": self._id, "client_secret": self._secret, "grant_type": "client_credentials"}
            grant = self._client.call(url, {}, self._judge_grant, form=form)
            self._token = self._client.hide(fields.text(grant.get("access_token")))
            self._token_expires = time.time() + 0.9 * fields.number(grant.get("expires_in"))
        return {"Authorization": f"Bearer {self._token}"}

    def _judge_grant(self, reply: Reply) -> None:
        if reply.status in (400, 401):
            raise self._client.error(SourceError, f"does not accept {ID_VARIABLE} and {SECRET_VARIABLE}")

    def _judge(self, reply: Reply) -> None:
        said = reply.body.get("detail", "")
        detail = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
        if reply.status in (400, 401):
            if "page_size may not exceed" in detail and self.page_size > _KEYLESS_PAGE:
                raise _PageTooLarge  # An application has the keyless limits until its e-mail address is verified.
            if "may not exceed" in detail or reply.status == 400:
                raise self._client.error(QueryRefused, "refused a query", detail)
            if self._token:
                raise _TokenExpired
        elif reply.status == 429:
            left = [
                value for name, value in reply.headers.items() if re.match("x-ratelimit-available.*sustained", name)
            ]
            if "0" in left:
                seconds = seconds_to_wait(reply.headers.get("retry-after")) or 0.0
                raise self._client.parked("has had its calls for today", detail, seconds)
        elif reply.status == 200 and "results" not in reply.body:
            raise Busy(detail or "its reply lists no results")

    def _hit(self, result: Record) -> Hit:
        license = f"{fields.text(result.get('license'))} {fields.text(result.get('license_version'))}"
        page, title, author = (result.get(key) for key in ("foreign_landing_url", "title", "creator"))
        return Hit(self._rendition(result), fields.credit(page, title, author, license, result.get("license_url")))

    def _rendition(self, result: Record) -> str:
        """Wikimedia asks robots to take thumbnails, and Openverse lists its originals."""
        url = fields.address(result.get("url"))
        width, height = fields.number(result.get("width")), fields.number(result.get("height"))
        stays_large_enough = _THUMBNAIL_WIDTH * min(width, height) >= self._options.min_size * width
        if width > _THUMBNAIL_WIDTH and stays_large_enough and (original := _WIKIMEDIA_ORIGINAL.fullmatch(url)):
            folder, name = original.groups()
            return f"https://thumb.wikimedia.org/wikipedia/commons/thumb/{folder}/{name}/{_THUMBNAIL_WIDTH}px-{name}"
        return url
