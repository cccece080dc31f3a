"""URLs as they can be requested, and the addresses that we may connect to."""

import ipaddress
import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

import idna

MAX_URL_LENGTH = 8000
_URL = re.compile(
    r"(https?)://([^/?#\\]*@)?(\[[0-9a-f:.]+\]|[^/?#:\\\s]+)(?::(\d{0,5}))?([/?][^#]*)?(#.*)?", re.I | re.S
)
_SCHEME = re.compile(r"(?!https?:)[a-z][a-z0-9+.-]*:", re.I)
_ASCII_HOST = re.compile(r"[a-z0-9_.-]+|\[.*\]")
_NEEDS_NO_ESCAPE = re.compile(r"[\w./?=&%-]*", re.ASCII)
_DEFAULT_PORTS = {"http": 80, "https": 443}
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class BadUrl(ValueError):
    """The message is a short reason that can be counted."""


class Target(NamedTuple):
    url: str
    """In ASCII, with no fragment."""
    site: str
    """Scheme, host and port: what one robots.txt governs."""
    host: str
    """With its port, unless that is the scheme's own."""


def parse_url(url: str) -> Target:
    match = _URL.fullmatch(url.strip()) if len(url) <= MAX_URL_LENGTH else None
    if not match:
        raise BadUrl("not an http or https URL" if _SCHEME.match(url.strip()) else "malformed URL")
    scheme, user, name, port, path, _fragment = match.groups("")
    scheme, host = scheme.lower(), _ascii_host(name)
    if port and not 0 < int(port) < 2**16:
        raise BadUrl("malformed URL")
    if port and int(port) != _DEFAULT_PORTS[scheme]:
        host = f"{host}:{int(port)}"
    path = path if path.startswith("/") else f"/{path}"
    return Target(f"{scheme}://{_escaped(user)}{host}{_escaped(path)}", f"{scheme}://{host}", host)


def _escaped(text: str) -> str:
    """Escape spaces, accents and control characters, and leave alone what is escaped already."""
    if _NEEDS_NO_ESCAPE.fullmatch(text):
        return text
    return quote(text, safe="%/:?@!$&'()*+,;=[]|", errors="surrogateescape")


@lru_cache(maxsize=4096)
def _ascii_host(name: str) -> str:
    if _ASCII_HOST.fullmatch(name.lower()):
        return name.lower()
    try:
        return idna.encode(name, uts46=True).decode()
    except UnicodeError:
        raise BadUrl("malformed URL") from None


def is_public(address: str) -> bool:
    """False for private, loopback, link-local and other special addresses, also when wrapped in IPv6."""
    ip = ipaddress.ip_address(address)
    if isinstance(ip, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(ip) % 2**32) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or getattr(ip, "is_site_local", False))
