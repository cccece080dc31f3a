"""One spelling for each licence, and the families by which a crawl is restricted."""

import re
from collections.abc import Sequence
from functools import lru_cache

from placesbuild.errors import UsageError

FAMILIES = ("cc0", "pd", "by", "by-sa", "by-nd", "by-nc", "by-nc-sa", "by-nc-nd")
PUBLIC_DOMAIN = "public-domain"

_USES = {
    "cc": FAMILIES,
    "commercial": tuple(family for family in FAMILIES if "nc" not in family),
    "modification": tuple(family for family in FAMILIES if "nd" not in family),
    "free": ("cc0", "pd", "by", "by-sa"),
}
_ABBREVIATIONS = (
    (r"^(https?-)?(www-)?creativecommons-org-(licenses|publicdomain)-|-(deed|legalcode).*", ""),
    (r"creative-commons", "cc"),
    (r"attribution", "by"),
    (r"non-?commercial", "nc"),
    (r"share-?alike", "sa"),
    (r"no-?deriv(s|atives|ative-works)", "nd"),
    (r"by-nd-nc", "by-nc-nd"),
    (r"-(licen[cs]e|international|generic|unported|universal)\b", ""),
)
_ATTRIBUTION = re.compile(r"(?:cc-?)?(by(?:-nc)?(?:-sa|-nd)?)(?:-(\d)-(\d)(-(?!nc|nd|sa)[a-z]{2}|-igo|-scotland)?)?")
_ZERO = re.compile(r"(cc-?0|(cc-)?zero|public-domain-dedication(-cc0)?)(-1-0)?")
_MARK = re.compile(r"((cc-)?pdm|mark|public-domain-mark)(-1-0)?")
_PUBLIC_DOMAIN = re.compile(r"pd|public-?domain")


def parse_licenses(text: str) -> tuple[str, ...]:
    """Read a comma list of families and uses. An image must suit every use named; families add to that."""
    words = [word.strip().lower() for word in text.split(",") if word.strip()]
    if not words or words == ["any"]:
        return ()
    uses = [set(_USES[word]) for word in words if word in _USES]
    chosen = set.intersection(*uses) if uses else set()
    for word in (word for word in words if word not in _USES):
        if not (family := family_of(word)):
            raise UsageError(f"'{word}' is not a licence that can be chosen: {', '.join([*FAMILIES, *_USES])}.")
        if re.search(r"\d\.\d", word) and family.startswith("by"):
            raise UsageError(f"Licences are chosen by family, in any version: write '{family}' for '{word}'.")
        chosen.add(family)
    return tuple(family for family in FAMILIES if family in chosen)


def allows(families: Sequence[str], license: str) -> bool:
    """Whether an image passes the filter. A missing or unknown licence passes only if there is no filter."""
    return not families or family_of(license) in families


def refuse_filter(source: str, families: Sequence[str]) -> None:
    """For a source that does not say how each image is licensed."""
    if families:
        raise UsageError(f"{source} gives no licences, so --license cannot apply; use commons, flickr or openverse.")


def family_of(license: str) -> str | None:
    return _identify(license)[0]


def spell(license: str) -> str:
    """`CC BY-SA 4.0` and the address of its deed are `CC-BY-SA-4.0`. An unknown licence stays as it was given."""
    return _identify(license)[1]


def deed_url(license: str) -> str:
    """Empty unless it is a Creative Commons licence of a known version."""
    spelled = spell(license)
    if spelled in ("CC0-1.0", "CC-PDM-1.0"):
        return f"https://creativecommons.org/publicdomain/{'zero' if spelled == 'CC0-1.0' else 'mark'}/1.0/"
    match = re.fullmatch(r"cc-(by[a-z-]*)-(\d\.\d)(?:-(\w+))?", spelled.lower()) if family_of(license) else None
    return f"https://creativecommons.org/licenses/{'/'.join(filter(None, match.groups()))}/" if match else ""


@lru_cache(maxsize=1024)
def _identify(license: str) -> tuple[str | None, str]:
    """The family and the spelling. The whole text must be understood, so that no condition is overlooked."""
    text = re.sub(r"[\W_]+", "-", license.lower()).strip("-")
    for long, short in _ABBREVIATIONS:
        text = re.sub(long, short, text)
    if match := _ATTRIBUTION.fullmatch(text):
        family, major, minor, country = match.groups()
        return family, f"CC-{family}{f'-{major}.{minor}' if major else ''}{country or ''}".upper()
    if _ZERO.fullmatch(text):
        return "cc0", "CC0-1.0"
    if _MARK.fullmatch(text):
        return "pd", "CC-PDM-1.0"
    if _PUBLIC_DOMAIN.fullmatch(text):
        return "pd", PUBLIC_DOMAIN
    return None, license.strip()
