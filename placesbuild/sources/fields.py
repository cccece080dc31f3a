"""Reading a service's reply, in which any field may be missing, null or of another type."""

import re
from typing import Any

from placesbuild.provenance import Credit
from placesbuild.sources.licenses import deed_url, spell

Record = dict[str, Any]

_LONGEST_CREDIT = 1000  # characters
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]+")


def record(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def records(value: object) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def text(value: object) -> str:
    """One line that can be stored and printed: JSON can hold terminal escapes and halves of characters."""
    if not isinstance(value, str | int | float):
        return ""
    return _CONTROLS.sub(" ", str(value)).encode(errors="replace").decode().strip()


def number(value: object) -> int:
    """A count given as a number or a string; 0 if it is neither."""
    digits = text(value)
    return int(digits) if digits.isdecimal() and len(digits) < 19 else 0


def address(value: object) -> str:
    """`//host/path` is a URL only inside a page."""
    url = text(value)
    return f"https:{url}" if url.startswith("//") else url


def credit(page: object, title: object, author: object = "", license: object = "", license_url: object = "") -> Credit:
    spelled = spell(text(license)[:_LONGEST_CREDIT])
    return Credit(
        page=address(page),
        title=text(title)[:_LONGEST_CREDIT],
        author=text(author)[:_LONGEST_CREDIT],
        license=spelled,
        license_url=address(license_url) or deed_url(spelled),
    )
