"""One HTTP call for JSON, bounded in time and in size."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

import certifi
import pycurl

from placesbuild.sources.fields import Record
from placesbuild.sources.source import SourceOptions
from placesbuild.web.identity import user_agent

MAX_REPLY_BYTES = 16 * 2**20  # after inflating
_CONNECT_SECONDS = 5.0


@dataclass(frozen=True)
class Reply:
    status: int
    headers: dict[str, str]
    """By lower-case name."""
    body: Record
    """Empty unless it is a JSON object."""


class NoReply(Exception):
    """The message is the cause."""

    def __init__(self, cause: str, connected: bool) -> None:
        super().__init__(cause)
        self.connected = connected


class Transport:
    """Keeps its connection open between calls. It follows no redirect, which could carry a key to another host."""

    def __init__(self, options: SourceOptions, direct: bool) -> None:
        self._timeout = options.timeout
        self._curl = curl = pycurl.Curl()
        curl.setopt(pycurl.USERAGENT, user_agent(options.contact, pycurl.version.split()[0]))
        curl.setopt(pycurl.TIMEOUT_MS, max(1, round(1000 * options.timeout)))
        curl.setopt(pycurl.CONNECTTIMEOUT_MS, round(1000 * _CONNECT_SECONDS))
        curl.setopt(pycurl.ACCEPT_ENCODING, "gzip")
        curl.setopt(pycurl.CAINFO, os.environ.get("SSL_CERT_FILE") or certifi.where())
        curl.setopt(pycurl.NOSIGNAL, True)
        curl.setopt(pycurl.NOPROGRESS, False)
        curl.setopt(pycurl.XFERINFOFUNCTION, lambda *_: int(options.stop.is_set()))
        if direct:
            curl.setopt(pycurl.PROXY, "")

    def send(self, url: str, form: Mapping[str, str] | None, headers: Mapping[str, str]) -> Reply:
        body, received = bytearray(), dict[str, str]()

        def keep_body(chunk: bytes) -> int:
            body.extend(chunk)
            return len(chunk) if len(body) <= MAX_REPLY_BYTES else 0

        def keep_header(line: bytes) -> None:
            name, _, value = line.decode("latin-1").partition(":")
            received[name.lower()] = value.strip()

        curl = self._curl
        curl.setopt(pycurl.URL, url.encode())
        curl.setopt(pycurl.HTTPHEADER, [f"{name}: {value}".encode() for name, value in headers.items()])
        curl.setopt(pycurl.WRITEFUNCTION, keep_body)
        curl.setopt(pycurl.HEADERFUNCTION, keep_header)
        if form is None:
            curl.setopt(pycurl.HTTPGET, True)
        else:
            curl.setopt(pycurl.POSTFIELDS, urlencode(form))
        try:
            curl.perform()
        except pycurl.error as error:
            connected = curl.getinfo(pycurl.REQUEST_SIZE) > 0
            raise NoReply(self._cause(int(error.args[0]), curl.errstr(), connected), connected) from None
        return Reply(curl.getinfo(pycurl.RESPONSE_CODE), received, _parse(body))

    def _cause(self, code: int, message: str, connected: bool) -> str:
        late = f"no whole reply came within {self._timeout:g} s" if connected else "the connection timed out"
        causes = {
            pycurl.E_COULDNT_RESOLVE_HOST: "its name does not resolve",
            pycurl.E_COULDNT_CONNECT: "nothing accepts the connection",
            pycurl.E_OPERATION_TIMEDOUT: late,
            pycurl.E_WRITE_ERROR: f"its reply is over {MAX_REPLY_BYTES // 2**20} MiB",
        }
        return causes.get(code, message)


def _parse(body: bytearray) -> Record:
    try:
        parsed = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return parsed if isinstance(parsed, dict) else {}
