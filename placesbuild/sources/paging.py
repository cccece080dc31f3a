"""The cursor of a service that pages by number and, past its last page, may repeat itself."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from placesbuild.provenance import Hit


@dataclass(frozen=True)
class Trail:
    """A checksum of each page so far, so that a repeat is noticed in a later run too."""

    marks: tuple[str, ...] = ()

    @classmethod
    def parse(cls, cursor: str | None) -> "Trail":
        return cls(tuple((cursor or "").split()))

    @property
    def pages(self) -> int:
        return len(self.marks)

    def after(self, hits: Sequence[Hit]) -> str | None:
        """The cursor that follows a page; None if the page is empty or has come before."""
        mark = f"{zlib.crc32(' '.join(sorted({hit.url for hit in hits})).encode()):08x}"
        return " ".join([*self.marks, mark]) if hits and mark not in self.marks else None
