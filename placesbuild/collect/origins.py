"""From a source's or a list's hit to a row of the catalogue."""

from dataclasses import astuple

from placesbuild.provenance import Credit, Hit
from placesbuild.web.addresses import MAX_URL_LENGTH, BadUrl, parse_url
from placesbuild.web.manners import budget_name
from placesbuild.workspace.pool import NewOrigin

_NO_CREDIT = Credit()
_NO_HOST = "-"  # The downloader rejects such a URL, with the reason.


def new_origin(hit: Hit) -> NewOrigin:
    # A `data:` URL can hold a whole picture.
    url = storable(hit.url[: MAX_URL_LENGTH + 1]).replace("\0", "%00")
    try:
        host = budget_name(parse_url(url).host)
    except BadUrl:
        host = _NO_HOST
    credit = hit.credit if hit.credit == _NO_CREDIT else Credit(*map(storable, astuple(hit.credit)))
    return NewOrigin(url, credit, host, bytes.fromhex(hit.sha256) or None)


def storable(text: str) -> str:
    """File names and JSON strings need not be valid Unicode, which SQLite demands."""
    return text.encode(errors="backslashreplace").decode()
