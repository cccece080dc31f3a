"""The rules that turn measurements, copies and opinions into one verdict for each candidate."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import urlsplit

from placesbuild.imaging.measurement import Measurement

TOO_SMALL = "too small"
CONFLICT = "label conflict"
# One host that answers this many different addresses with one picture is saying "no such photo". A
# graphic needs fewer; a photograph on many hosts is only popular.
_PLACEHOLDER_URLS = 10
_GRAPHIC_PLACEHOLDER_URLS = 3
_GRAPHIC_FLATNESS = 0.5


class Opinion(NamedTuple):
    judge: str
    """`model` or `person`."""
    keep: bool
    reason: str


class Candidate(NamedTuple):
    origin_id: int
    category_id: int
    category: str
    location: str
    host: str | None


class PoolImage(NamedTuple):
    measurement: Measurement
    received_pixels: int
    found_in: str | None
    candidates: list[Candidate]
    opinions: dict[int, list[Opinion]]
    """By category id."""


class Verdict(NamedTuple):
    status: str
    reason: str
    judge: str = "rule"
    copy_of: int | None = None


def quality(measurement: Measurement, received_pixels: int = 0) -> tuple[int, int, bytes]:
    """Sorts the best copy first, whatever the order of arrival."""
    return (
        -(received_pixels or measurement.width * measurement.height),
        -measurement.bytes,
        measurement.digest,
    )


def decide(
    group: Mapping[int, PoolImage], matches: Mapping[int, Collection[int]], min_size: int
) -> list[tuple[Candidate, Verdict]]:
    """Judge every candidate of one group of copies.

    An image is dropped only in favour of a kept image that it matches itself, so the two ends of a chain
    of likenesses are both kept.
    """
    verdicts: list[tuple[Candidate, Verdict]] = []
    contenders = []
    votes: dict[int, int] = defaultdict(int)
    for image in group.values():
        for candidate in image.candidates:
            votes[candidate.category_id] += 1
    # A group shares a split, so it shares a benchmark too.
    found_in = min((image.found_in for image in group.values() if image.found_in), default=None)
    for image_id, image in group.items():
        copies = [group[other] for other in matches.get(image_id, ())]
        fault = _fault(image, min_size)
        opinions = {
            category_id: _opinion(category_id, image, copies)
            for category_id in {candidate.category_id for candidate in image.candidates}
        }
        for candidate in image.candidates:
            opinion = opinions[candidate.category_id]
            restored = any(own.judge == "person" and own.keep for own in image.opinions.get(candidate.category_id, ()))
            if fault and not restored:
                verdicts.append((candidate, Verdict("rejected", fault)))
            elif opinion and not opinion.keep:
                verdicts.append((candidate, Verdict("rejected", opinion.reason, opinion.judge)))
            elif found_in:
                verdicts.append((candidate, Verdict("duplicate", f"also in {found_in}")))
            else:
                judge = opinion.judge if opinion else "rule"
                precedence = (
                    ("person", "model", "rule").index(judge),
                    quality(image.measurement, image.received_pixels),
                    -votes[candidate.category_id],
                    candidate.category,
                    candidate.location,
                )
                contenders.append((precedence, image_id, candidate, judge))

    kept: dict[int, int] = {}  # image id: category id, best first
    for _, image_id, candidate, judge in sorted(contenders):
        copies_kept = (other for other in kept if other in matches.get(image_id, ()))
        keeper = image_id if image_id in kept else next(copies_kept, None)
        if keeper is None:
            kept[image_id] = candidate.category_id
            verdicts.append((candidate, Verdict("kept", "", judge)))
        else:
            reason = "same bytes" if keeper == image_id else "copy"
            reason = reason if kept[keeper] == candidate.category_id else CONFLICT
            verdicts.append((candidate, Verdict("duplicate", reason, copy_of=keeper)))
    return verdicts


def _fault(image: PoolImage, min_size: int) -> str | None:
    if image.measurement.smaller_than(min_size):
        return TOO_SMALL
    if image.measurement.blank:
        return "blank"
    needed = _GRAPHIC_PLACEHOLDER_URLS if image.measurement.flatness >= _GRAPHIC_FLATNESS else _PLACEHOLDER_URLS
    if len(image.candidates) >= needed and _most_addresses_on_a_host(image.candidates) >= needed:
        return "placeholder"
    return None


def _most_addresses_on_a_host(candidates: Sequence[Candidate]) -> int:
    """URLs that end in one image file name (other sizes, tracking parameters) are one address."""
    addresses: dict[str, set[str]] = defaultdict(set)
    for candidate in candidates:
        if candidate.host:
            path = urlsplit(candidate.location).path
            names_a_file = path.lower().endswith((".jpg", ".jpeg", ".png", ".webp", ".gif"))
            addresses[candidate.host].add(path if names_a_file else candidate.location)
    return max(map(len, addresses.values()), default=0)


def _opinion(category_id: int, image: PoolImage, copies: Sequence[PoolImage]) -> Opinion | None:
    """A person outranks a model. What was said of one copy holds for the others that have no word of their own."""
    opinions = [
        (opinion.judge != "person", holder is not image, opinion.keep, opinion)
        for holder in (image, *copies)
        for opinion in holder.opinions.get(category_id, ())
    ]
    return min(opinions)[-1] if opinions else None
