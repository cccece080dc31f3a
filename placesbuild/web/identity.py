"""How we name ourselves to servers."""

from urllib.parse import quote

from placesbuild import __version__

PRODUCT = "placesbuild"


def user_agent(contact: str | None, library: str) -> str:
    """`name/version (contact) library/version`, as Wikimedia's policy asks."""
    # Quoting keeps line breaks and brackets in the contact from reshaping the header.
    comment = quote(contact.strip(), safe=" @:/.,;+=?&#%~<>") if contact else "image dataset crawler"
    return f"{PRODUCT}/{__version__} ({comment}) {library}"
