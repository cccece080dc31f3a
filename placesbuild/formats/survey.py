"""Measuring a dataset's images, each at most once."""

import hashlib
import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from placesbuild.formats.dataset import Sample
from placesbuild.imaging.measurement import Measurement
from placesbuild.imaging.refs import ImageRef, read_all
from placesbuild.parallel import batches, parallel_map
from placesbuild.progress import progress
from placesbuild.workspace.cache import open_shelf

_BATCH = 128
_NAMED_IN_WARNING = 5

log = logging.getLogger(__name__)


class Photo(NamedTuple):
    """A sample that decodes. It is a Picture."""

    sample: Sample
    measurement: Measurement

    @property
    def ref(self) -> ImageRef:
        return self.sample.ref


@dataclass(frozen=True)
class Survey:
    photos: list[Photo]
    unreadable: list[tuple[Sample, str]]
    """With the reason."""


def survey(samples: Iterable[Sample], *, warn: bool = True) -> Survey:
    """Measure samples, in their order. Unreadable ones are set apart, and named in a warning."""
    samples = list(samples)
    results: list[Measurement | str | None] = [sample.measurement for sample in samples]
    keys = {index: _key(sample.ref) for index, sample in enumerate(samples) if not sample.measurement}
    with open_shelf("measurements", "1") as shelf:
        known = shelf.get([key for key in keys.values() if key])
        for index, key in keys.items():
            if key in known:
                results[index] = Measurement(known[key][:32], *json.loads(known[key][32:]))
        missing = list(batches((index for index in keys if results[index] is None), _BATCH))
        measured = parallel_map(_measure, ([samples[index].ref for index in batch] for batch in missing))
        with progress("Reading", sum(map(len, missing))) as bar:
            for batch, found in zip(missing, measured, strict=True):
                for index, result in zip(batch, found, strict=True):
                    results[index] = result
                shelf.put(
                    (keys[index], result.digest + json.dumps(result[1:]).encode())
                    for index, result in zip(batch, found, strict=True)
                    if isinstance(result, Measurement) and keys[index]
                )
                bar.update(len(batch))
    pairs = list(zip(samples, results, strict=True))
    unreadable = [(sample, result) for sample, result in pairs if isinstance(result, str)]
    if warn:
        warn_unreadable([(sample.origin, reason) for sample, reason in unreadable], len(unreadable))
    return Survey([Photo(sample, result) for sample, result in pairs if isinstance(result, Measurement)], unreadable)


def warn_unreadable(examples: list[tuple[str, str]], count: int) -> None:
    if count:
        named = ", ".join(f"{origin} ({reason})" for origin, reason in examples[:_NAMED_IN_WARNING])
        more = ", ..." if count > _NAMED_IN_WARNING else "."
        log.warning("Left out %d unreadable %s: %s%s", count, "file" if count == 1 else "files", named, more)


def _key(ref: ImageRef) -> bytes:
    """Empty for a missing file, which reading it will report."""
    try:
        return hashlib.sha256(ref.stamp().encode(errors="backslashreplace")).digest()[:16]
    except OSError:
        return b""


def _measure(refs: list[ImageRef]) -> list[Measurement | str]:
    # Imported here so that the main process starts its workers without loading the decoder.
    from placesbuild.imaging.measure import measure_all

    return measure_all(read_all(refs))
