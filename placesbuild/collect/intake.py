"""A worker's part of `add` and `crawl`: measure what has arrived and put it in the store."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from placesbuild.imaging.measurement import Measurement, UnreadableImage
from placesbuild.imaging.refs import MISSING, UNREADABLE, FileRef, ImageRef, read_all
from placesbuild.workspace.pool import Outcome
from placesbuild.workspace.store import Store

_CAPPED_QUALITY = 92


class Arrival(NamedTuple):
    origin_id: int
    ref: ImageRef
    is_draft: bool = False
    """Whether `ref` is a download in the store's incoming folder, which can be moved into place."""
    expected_digest: bytes | None = None
    stamp: str | None = None


@dataclass(frozen=True)
class Intake:
    store: Store
    store_size: int | None = None
    """Shrink images whose shorter side is longer than this."""

    def __call__(self, arrivals: list[Arrival]) -> list[Outcome]:
        # Imported here so that a crawl's main process, which only sends this object, never loads the decoder.
        from placesbuild.imaging.measure import measure_all

        drafts: list[str | None] = []

        def files() -> Iterator[bytes | str]:
            for arrival, data in zip(arrivals, read_all(arrival.ref for arrival in arrivals), strict=True):
                if arrival.is_draft and isinstance(arrival.ref, FileRef):
                    drafts.append(arrival.ref.path)
                else:
                    drafts.append(self.store.write_draft(data) if isinstance(data, bytes) else None)
                expected = arrival.expected_digest
                altered = expected and isinstance(data, bytes) and hashlib.sha256(data).digest() != expected
                yield "checksum differs" if altered else data

        results = measure_all(files())
        return [self._keep(*row) for row in zip(arrivals, drafts, results, strict=True)]

    def _keep(self, arrival: Arrival, draft: str | None, image: Measurement | str) -> Outcome:
        if isinstance(image, str):
            if draft:
                os.unlink(draft)
            if image in (MISSING, UNREADABLE):  # The next run looks again.
                return Outcome(arrival.origin_id, "failed", image)
            return Outcome(arrival.origin_id, "rejected", image, stamp=arrival.stamp)
        assert draft
        if self.store_size and min(image.width, image.height) > self.store_size:
            return self._keep_smaller(arrival, draft, image, self.store_size)
        self.store.adopt(draft, image)
        return Outcome(arrival.origin_id, "stored", image=image, stamp=arrival.stamp)

    def _keep_smaller(self, arrival: Arrival, draft: str, received: Measurement, side: int) -> Outcome:
        from placesbuild.imaging.measure import measure
        from placesbuild.imaging.resize import encode_jpeg, shrink

        try:
            smaller = encode_jpeg(shrink(FileRef(draft).read(), side), _CAPPED_QUALITY)
        except UnreadableImage as reason:
            return self._keep(arrival, draft, str(reason))
        os.unlink(draft)
        image = measure(smaller)
        self.store.adopt(self.store.write_draft(smaller), image)
        return Outcome(arrival.origin_id, "stored", image=image, received=received, stamp=arrival.stamp)
