"""References to encoded images: small values that a worker process can be sent."""

import logging
import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, Protocol

from placesbuild.errors import PlacesbuildError
from placesbuild.imaging.measurement import MAX_BYTES, Measurement, UnreadableImage

MISSING, UNREADABLE = "missing file", "unreadable file"
"""These reasons say nothing of the image itself."""

_NAMED_IN_WARNING = 5

log = logging.getLogger(__name__)


class ImageRef(Hashable, Protocol):
    def read(self) -> bytes:
        """The encoded image. Raises OSError or UnreadableImage."""

    def stamp(self) -> str:
        """Text, cheap to get, that names this image and changes whenever its bytes may have."""


class FileRef(NamedTuple):
    path: str
    """Absolute, since workers may have another current folder."""

    def read(self) -> bytes:
        with open(self.path, "rb", buffering=0) as stream:
            if os.fstat(stream.fileno()).st_size > MAX_BYTES:
                raise UnreadableImage("file too large")
            return stream.read()

    def stamp(self) -> str:
        status = os.stat(self.path)
        # `ascii` keeps a name that is not valid UTF-8 storable.
        return f"{self.path!a}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


class Picture(Protocol):
    """An image that has been measured: what features and the duplicate finder take."""

    @property
    def ref(self) -> ImageRef: ...

    @property
    def measurement(self) -> Measurement: ...


def read_all(refs: Iterable[ImageRef]) -> Iterator[bytes | str]:
    """Each image's bytes, or the reason why they cannot be read."""
    for ref in refs:
        try:
            yield ref.read()
        except FileNotFoundError:
            yield MISSING
        except OSError:
            yield UNREADABLE
        except UnreadableImage as reason:
            yield str(reason)


def warn_unreadable(origins_and_reasons: Iterable[tuple[str, str]], count: int) -> None:
    if count:
        named = ", ".join(f"{origin} ({reason})" for origin, reason in islice(origins_and_reasons, _NAMED_IN_WARNING))
        more = ", ..." if count > _NAMED_IN_WARNING else "."
        log.warning("Left out %d unreadable %s: %s%s", count, "file" if count == 1 else "files", named, more)


@contextmanager
def reading_again() -> Iterator[None]:
    """Around work on images that have been measured, and so should all be whole."""
    try:
        yield
    except (UnreadableImage, FileNotFoundError) as error:
        raise PlacesbuildError(
            f"An image that was whole when measured cannot be read now ({error}); "
            "`placesbuild check` repairs a workspace."
        ) from error
