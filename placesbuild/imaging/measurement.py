"""What is known of an image after one decode, and the rules that read it."""

from typing import NamedTuple

DEFAULT_MIN_SIZE = 200
MAX_BYTES = 64 * 2**20
MAX_PIXELS = 120_000_000
EXTENSIONS = {
    "JPEG": "jpg",
    "PNG": "png",
    "WEBP": "webp",
    "GIF": "gif",
    "BMP": "bmp",
    "AVIF": "avif",
    "TIFF": "tif",
    "PPM": "ppm",
}
# Grey levels by which JPEG noise can move a flat colour.
BLANK_CONTRAST = 3


class UnreadableImage(Exception):
    """Bytes that are no whole image. The message is a short reason that can be counted."""


class Measurement(NamedTuple):
    digest: bytes
    """SHA-256 of the file."""
    format: str
    bytes: int
    width: int
    """Of the upright image, as `height` is."""
    height: int
    phash: int
    """The 64 bits of `imagehash.phash`, as a signed integer, which is what SQLite stores."""
    contrast: int
    """Lightest minus darkest grey level of a 32×32 thumbnail."""
    flatness: float
    """The share of that thumbnail that has its median grey level: high for graphics."""

    @property
    def blank(self) -> bool:
        return self.contrast <= BLANK_CONTRAST

    def smaller_than(self, min_size: int) -> bool:
        return min(self.width, self.height) < min_size


def phash_text(phash: int) -> str:
    """The hash as `str(imagehash.phash(image))` spells it."""
    return f"{phash % 2**64:016x}"
