"""Calling a search service: at its pace, with retries, and with errors that never show a key."""

import ipaddress
import time
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import quote, quote_plus, urlencode, urlsplit

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.sources.fields import Record, text
from placesbuild.sources.source import QueryRefused, SourceError, SourceOptions, SourceParked
from placesbuild.sources.transport import NoReply, Reply, Transport
from placesbuild.web.retry_after import seconds_to_wait

Parameters = Mapping[str, str | int]
Failure = TypeVar("Failure", bound=PlacesbuildError)

# Seconds before each retry. A service that has been answering is given ten minutes to come back.
_BACKOFF = (5.0, 10.0, 20.0, 40.0, 80.0, 160.0, 300.0)
_RETRIES_AT_FIRST = 2
_RETRIES_WHEN_THROTTLED = 4
_LOOPBACK_BACKOFF = 0.02  # of the public waits
_LONGEST_WAIT = 300.0  # seconds; a service that asks for more is parked
_LONGEST_DETAIL = 200  # characters


class Busy(Exception):
    """Raised by a judge for a reply that is worth another try. The message is the cause."""

    def __init__(self, cause: str, *, throttled: bool = False, park_seconds: float = 0.0) -> None:
        super().__init__(cause)
        self.throttled = throttled
        """If it lasts, the source is parked, for `park_seconds` unless the service names a time."""
        self.park_seconds = park_seconds


class NoSuchService(SourceError):
    """Something else answers at this address."""


class Client:
    """A judge reads each reply first, for the service's own error forms; what it lets by is judged by status."""

    def __init__(
        self,
        service: str,
        base_url: str,
        options: SourceOptions,
        *,
        pace: float,
        pace_on_loopback: float = 0.0,
        rest_after_slow_call: float = 0.0,
    ) -> None:
        host, place = _locate(service, base_url)
        self.base_url = base_url.split("#")[0].split("?")[0]
        self.on_loopback = is_loopback(host)
        self.pace = pace_on_loopback if self.on_loopback else pace
        self._label = f"{service} at {place}"
        self._rest = 0.0 if self.on_loopback else rest_after_slow_call
        self._stop = options.stop
        self._transport = Transport(options, direct=self.on_loopback)
        self._secrets: set[str] = set()
        self._ready_at = 0.0
        self._has_answered = False
        self.hide(urlsplit(base_url).password or "")

    def hide(self, secret: str) -> str:
        """Keep a key out of every message, should the service echo it."""
        self._secrets |= {secret, quote(secret, safe=""), quote_plus(secret)} - {""}
        return secret

    def endpoint(self, path: str) -> str:
        """The base URL may be the server's root, the whole endpoint, or anything between."""
        base, parts = self.base_url.rstrip("/"), path.split("/")
        given = urlsplit(base).path
        shared = max(count for count in range(len(parts) + 1) if given.endswith("/".join(parts[:count])))
        return "/".join([base, *parts[shared:]])

    def error(self, kind: Callable[[str], Failure], what: str, detail: object = "") -> Failure:
        """`<service> at <host> <what>: <the service's own words>.`"""
        words = self._without_secrets(text(detail))[:_LONGEST_DETAIL].rstrip(". ")
        return kind(f"{self._label} {what}{f': {words}' if words else ''}.")

    def parked(self, what: str, detail: object, seconds: float) -> SourceParked:
        return self.error(lambda message: SourceParked(message, seconds), what, detail)

    def call(
        self,
        url: str,
        parameters: Parameters,
        judge: Callable[[Reply], None],
        *,
        form: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Record:
        target = f"{url}?{urlencode(parameters, errors='replace')}" if parameters else url
        retries = 0
        while True:
            asked = None
            try:
                reply = self._send(target, form, {"Accept": "application/json", **(headers or {})})
                asked = seconds_to_wait(reply.headers.get("retry-after"))
                judge(reply)
                self._judge_status(reply)
            except NoReply as silence:
                if retries >= (len(_BACKOFF) if self._has_answered else int(silence.connected)):
                    raise self.error(SourceError, "cannot be reached", str(silence)) from None
            except Busy as busy:
                self._give_up_if_due(busy, asked, retries)
            else:
                self._has_answered = True
                return reply.body
            backoff = _BACKOFF[retries] * (_LOOPBACK_BACKOFF if self.on_loopback else 1.0)
            self._ready_at = max(self._ready_at, time.monotonic() + max(backoff, asked or 0.0))
            retries += 1

    def _send(self, target: str, form: Mapping[str, str] | None, headers: Mapping[str, str]) -> Reply:
        if self._stop.wait(max(0.0, self._ready_at - time.monotonic())):
            raise self.error(SourceError, "was not called, as the crawl is ending")
        began = time.monotonic()
        try:
            return self._transport.send(target, form, headers)
        finally:
            ended = time.monotonic()
            self._ready_at = max(began + self.pace, ended + (self._rest if ended - began > 1.0 else 0.0))

    def _judge_status(self, reply: Reply) -> None:
        status = f"HTTP {reply.status}"
        said = text(reply.body.get("error") or reply.body.get("detail"))
        detail = f"{status}, {said}" if said else status
        if reply.status == 429 or reply.status == 408 or reply.status >= 500:
            raise Busy(detail, throttled=reply.status == 429)
        if reply.status in (400, 414, 422):
            raise self.error(QueryRefused, "refused a query", detail)
        if reply.status in (401, 403):
            raise self.error(SourceError, "denies access", detail)
        if 300 <= reply.status < 400:
            moved_to = reply.headers.get("location", "").split("?")[0]
            raise self.error(NoSuchService, "redirects, so give its final address as the base URL", moved_to)
        if reply.status != 200:
            raise self.error(NoSuchService, "has no search API at that address", detail)
        if not reply.body:
            raise Busy("its reply is not the JSON of a search")

    def _give_up_if_due(self, busy: Busy, asked: float | None, retries: int) -> None:
        if (asked or 0.0) > _LONGEST_WAIT or (busy.throttled and retries >= _RETRIES_WHEN_THROTTLED):
            raise self.parked("takes no more calls for now", str(busy), asked or busy.park_seconds) from None
        if not busy.throttled and retries >= (len(_BACKOFF) if self._has_answered else _RETRIES_AT_FIRST):
            raise self.error(SourceError, "keeps failing", str(busy)) from None

    def _without_secrets(self, message: str) -> str:
        for secret in sorted(self._secrets, key=len, reverse=True):
            message = message.replace(secret, "[hidden]")
        return message


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _locate(service: str, base_url: str) -> tuple[str, str]:
    """The host, and the host with its port. The error does not repeat the URL, which may hold a password."""
    try:
        parts = urlsplit(base_url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and base_url.isprintable():
            return parts.hostname, parts.netloc.rpartition("@")[2]
    except ValueError:
        pass
    raise UsageError(f"The base URL of {service} must be like https://host/path or http://host:port.")
