"""Where an image came from, and whom to credit for it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Credit:
    """Plain text as a service or a list gave it; empty where it gave none."""

    page: str = ""
    title: str = ""
    author: str = ""
    license: str = ""
    license_url: str = ""


@dataclass(frozen=True, slots=True)
class Hit:
    """A URL that a source or a list returned."""

    url: str
    credit: Credit = Credit()
    sha256: str = ""
    """The checksum, in hexadecimal, that the download must have, where a list gives one."""
