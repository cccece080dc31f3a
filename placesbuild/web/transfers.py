"""Many HTTP requests at once on one thread, each bounded in time, size and where it may connect."""

import os
import selectors
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Generic, NamedTuple, Protocol, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import certifi
import pycurl

from placesbuild.web import addresses
from placesbuild.web.identity import user_agent

Tag = TypeVar("Tag")

PRIVATE_ADDRESS = "private address"
TOO_LARGE = "file too large"
TIMED_OUT = "timed out"
CONNECTION_FAILED = "connection failed"
_CURL_FAULTS = {
    pycurl.E_OPERATION_TIMEDOUT: TIMED_OUT,
    pycurl.E_COULDNT_RESOLVE_HOST: "host not found",
    pycurl.E_COULDNT_RESOLVE_PROXY: "proxy not found",
    pycurl.E_COULDNT_CONNECT: "cannot connect",
    pycurl.E_SSL_CONNECT_ERROR: "TLS failure",
    pycurl.E_PEER_FAILED_VERIFICATION: "bad certificate",
    pycurl.E_PARTIAL_FILE: "connection cut",
    pycurl.E_BAD_CONTENT_ENCODING: "bad compression",
    pycurl.E_URL_MALFORMAT: "malformed URL",
    pycurl.E_FILESIZE_EXCEEDED: TOO_LARGE,
}
_MOST_TRANSFERS = 512
_FILES_PER_TRANSFER = 5  # its socket, its file, the resolver's pair, and a connection that is kept alive
_BUFFER_BYTES = 64 * 1024
_SOCKET_EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}


class TransferSettings(NamedTuple):
    contact: str | None
    timeout: float
    allow_private_hosts: bool


class Request(NamedTuple):
    target: addresses.Target
    path: str | None
    """Where a successful reply's body goes; with None it stays in memory, cut off at the limit."""
    limit: int
    impatient: bool
    """Whether to give up after a tenth of the deadline passes in silence."""


@dataclass(slots=True)
class Reply(Generic[Tag]):
    tag: Tag
    request: Request
    guarded: bool = False
    status: int = 0
    fault: str = ""
    """Why no whole reply came."""
    size: int = 0
    body: bytearray = field(default_factory=bytearray)
    headers: list[bytes] = field(default_factory=list)
    spilled: bool = False
    disk_error: OSError | None = None

    def header(self, name: str) -> list[str]:
        if name.encode() not in b"".join(self.headers).lower():
            return []
        lines = (line.decode(errors="surrogateescape").partition(":") for line in self.headers)
        return [value.strip() for key, _, value in lines if key.lower() == name]

    def flush(self) -> None:
        """Write what is buffered. Bodies wait on disk, so memory does not grow with their size."""
        assert self.request.path
        with open(self.request.path, "ab" if self.spilled else "wb", buffering=0) as file:
            self.spilled = True
            while self.body:
                del self.body[: file.write(self.body)]

    def discard(self) -> None:
        if self.spilled and self.request.path:
            os.unlink(self.request.path)
            self.spilled = False

    def take_body(self, chunk: bytes) -> int | None:
        """Counts inflated bytes. Returning 0 makes libcurl drop the transfer."""
        self.size += len(chunk)
        self.body += chunk
        if self.size > self.request.limit:
            self.fault = TOO_LARGE
            return 0
        if self.request.path and len(self.body) > _BUFFER_BYTES:
            try:
                self.flush()
            except OSError as error:
                self.disk_error = error
                return 0
        return None

    def open_socket(self, _purpose: int, address: Any) -> socket.socket | int:
        """libcurl calls this with the address that it is about to connect to, after any name look-up."""
        if self.guarded and not addresses.is_public(address.addr[0]):
            self.fault = PRIVATE_ADDRESS
            return pycurl.SOCKET_BAD
        return socket.socket(address.family, address.socktype, address.protocol)


class Transport(Protocol[Tag]):
    """Transfers, on this machine or on others."""

    capacity: int

    def __len__(self) -> int: ...

    def start(self, tag: Tag, request: Request) -> None: ...

    def poll(self, seconds: float) -> list[Reply[Tag]]: ...

    def close(self) -> None: ...


class Transfers(Generic[Tag]):
    """Redirects are not followed here, so that the caller can judge each step."""

    def __init__(self, settings: TransferSettings) -> None:
        contact, timeout, allow_private_hosts = settings
        self.capacity = _affordable_transfers()
        self._guarded = not allow_private_hosts
        self._short_silence = max(1, round(timeout / 10))  # seconds
        self._proxies = getproxies()
        self._options: dict[int, Any] = {
            pycurl.USERAGENT: user_agent(contact, pycurl.version.split()[1]),
            pycurl.HTTPHEADER: ["Accept: image/jpeg,image/png,image/*;q=0.9,*/*;q=0.5"],
            pycurl.ACCEPT_ENCODING: "gzip",
            pycurl.TIMEOUT_MS: max(1, round(1000 * timeout)),
            pycurl.PROTOCOLS: pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS,
            pycurl.CAINFO: os.environ.get("SSL_CERT_FILE") or certifi.where(),
            pycurl.LOW_SPEED_LIMIT: 1,
            pycurl.NOSIGNAL: True,
            pycurl.BUFFERSIZE: _BUFFER_BYTES,
            pycurl.PROXY: "",
        }
        # libcurl drops and renews its interest in a socket for every request, which costs epoll two system calls.
        self._selector = getattr(selectors, "PollSelector", selectors.SelectSelector)()
        self._watched: set[int] = set()
        self._wake_at: float | None = None
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._set_timer)
        self._multi.setopt(pycurl.M_MAXCONNECTS, self.capacity)
        self._running: dict[pycurl.Curl, Reply[Tag]] = {}
        self._spare: list[pycurl.Curl] = []
        self._refused: list[Reply[Tag]] = []

    def __len__(self) -> int:
        return len(self._running) + len(self._refused)

    def start(self, tag: Tag, request: Request) -> None:
        target, path, limit, impatient = request
        proxy = self._proxy_for(target) if self._proxies else ""
        reply = Reply(tag, request, guarded=self._guarded and not proxy)
        if proxy and self._guarded and _resolves_privately(target.site):
            reply.fault = PRIVATE_ADDRESS
            self._refused.append(reply)
            return
        handle = self._spare.pop() if self._spare else self._new_handle()
        handle.setopt(pycurl.URL, target.url)
        handle.setopt(pycurl.WRITEFUNCTION, reply.take_body)
        handle.setopt(pycurl.HEADERFUNCTION, reply.headers.append)  # libcurl bounds their size.
        handle.setopt(pycurl.OPENSOCKETFUNCTION, reply.open_socket)
        handle.setopt(pycurl.MAXFILESIZE_LARGE, limit if path else 0)
        handle.setopt(pycurl.CONNECTTIMEOUT, self._short_silence if impatient else 0)
        handle.setopt(pycurl.LOW_SPEED_TIME, self._short_silence if impatient else 0)
        if self._proxies:
            handle.setopt(pycurl.PROXY, proxy)
        self._running[handle] = reply
        self._multi.add_handle(handle)

    def poll(self, seconds: float) -> list[Reply[Tag]]:
        """Work for at most that long, and return the replies that have ended."""
        if self._wake_at is not None:
            seconds = min(seconds, max(0.0, self._wake_at - time.monotonic()))
        if self._watched:
            for key, events in self._selector.select(0 if self._refused else seconds):
                readable = pycurl.CSELECT_IN if events & selectors.EVENT_READ else 0
                writable = pycurl.CSELECT_OUT if events & selectors.EVENT_WRITE else 0
                self._multi.socket_action(key.fd, readable | writable)
        elif seconds and not self._refused:
            time.sleep(seconds)
        if self._wake_at is not None and self._wake_at <= time.monotonic():
            self._wake_at = None
            self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        _, whole, broken = self._multi.info_read()
        ended, self._refused = self._refused, []
        ended += [self._finish(handle, 0) for handle in whole]
        return ended + [self._finish(handle, code) for handle, code, _ in broken]

    def close(self) -> None:
        for handle, reply in self._running.items():
            self._multi.remove_handle(handle)
            reply.discard()
        self._multi.close()
        self._selector.close()

    def _finish(self, handle: pycurl.Curl, code: int) -> Reply[Tag]:
        reply = self._running.pop(handle)
        reply.status = handle.getinfo(pycurl.RESPONSE_CODE)
        self._multi.remove_handle(handle)
        self._spare.append(handle)
        if reply.disk_error:
            raise reply.disk_error
        # A name with a private and a public address has been refused at one and served at the other.
        if reply.fault == PRIVATE_ADDRESS and reply.status:
            reply.fault = ""
        if code and not reply.fault:
            reply.fault = _CURL_FAULTS.get(code, CONNECTION_FAILED)
        if reply.request.path and not reply.fault and reply.status < 300:
            reply.flush()
        return reply

    def _new_handle(self) -> pycurl.Curl:
        handle = pycurl.Curl()
        for option, value in self._options.items():
            handle.setopt(option, value)
        return handle

    def _proxy_for(self, target: addresses.Target) -> str:
        proxy = self._proxies.get(target.site.partition(":")[0]) or self._proxies.get("all")
        return proxy if proxy and not proxy_bypass(target.host) else ""

    def _watch(self, event: int, descriptor: int, _multi: object, _data: object) -> None:
        if descriptor in self._watched:
            self._watched.remove(descriptor)
            self._selector.unregister(descriptor)
        if event in _SOCKET_EVENTS:
            self._watched.add(descriptor)
            self._selector.register(descriptor, _SOCKET_EVENTS[event])

    def _set_timer(self, milliseconds: int) -> None:
        self._wake_at = None if milliseconds < 0 else time.monotonic() + milliseconds / 1000


@lru_cache(maxsize=4096)
def _resolves_privately(site: str) -> bool:
    """Behind a proxy we never see the address connected to, so our own look-up has to stand in for it."""
    try:
        found = socket.getaddrinfo(urlsplit(site).hostname, None)
    except (OSError, ValueError):
        return False
    return not all(addresses.is_public(str(entry[4][0])) for entry in found)


def _affordable_transfers() -> int:
    if sys.platform == "win32":
        return 100  # Its `select` takes 512 sockets.
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_TRANSFERS * _FILES_PER_TRANSFER + 128
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
        return max(4, (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 128) // _FILES_PER_TRANSFER)
    return _MOST_TRANSFERS
