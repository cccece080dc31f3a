"""A worker's part of a release: stored images made upright, resized, and free of metadata."""

import hashlib
import io
from dataclasses import dataclass
from typing import NamedTuple

from placesbuild.errors import PlacesbuildError
from placesbuild.imaging.jpeg_metadata import strip_metadata
from placesbuild.imaging.measurement import MAX_PIXELS, UnreadableImage
from placesbuild.imaging.refs import FileRef, read_all

PIXELS = "pixels"
"""In place of an extension: raw RGB bytes."""
_LONGEST_JPEG_SIDE = 65500


class Job(NamedTuple):
    source: FileRef
    digest: bytes
    format: str
    width: int
    height: int
    extension: str
    """`jpg`, `png` or PIXELS."""
    target: str | None
    """The file to write; None sends the bytes back."""


class Exported(NamedTuple):
    data: bytes
    """Empty where the worker wrote the file."""
    sha256: str
    width: int
    height: int
    changes: str
    """What was done to the picture, which licences ask to be told."""


@dataclass(frozen=True)
class Exporter:
    side: int | None
    fit: str
    """`shorter`, `crop` or `stretch`."""
    quality: int

    def __call__(self, jobs: list[Job]) -> list[Exported]:
        return [self._export(job, data) for job, data in zip(jobs, read_all(job.source for job in jobs), strict=True)]

    def _export(self, job: Job, stored: bytes | str) -> Exported:
        size = self._size(job.width, job.height)
        if max(size) > _LONGEST_JPEG_SIDE or size[0] * size[1] > MAX_PIXELS:
            raise PlacesbuildError(f"{job.source.path} would be {size[0]}×{size[1]} pixels; use --resize and --fit.")
        try:
            if isinstance(stored, str):
                raise UnreadableImage(stored)
            if (digest := hashlib.sha256(stored).digest()) != job.digest:
                raise UnreadableImage("its bytes have changed")
            data, changes = self._convert(job, stored, size)
        except UnreadableImage as reason:
            raise PlacesbuildError(
                f"{job.source.path} cannot be released ({reason}); `placesbuild check` lists all damage."
            ) from None
        if job.target:
            with open(job.target, "wb", buffering=2**16) as stream:
                stream.write(data)
        digest = digest if data == stored else hashlib.sha256(data).digest()
        return Exported(b"" if job.target else data, digest.hex(), *size, changes)

    def _size(self, width: int, height: int) -> tuple[int, int]:
        if not self.side:
            return width, height
        if self.fit != "shorter":
            return self.side, self.side
        scale = self.side / min(width, height)
        return round(width * scale), round(height * scale)

    def _convert(self, job: Job, stored: bytes, size: tuple[int, int]) -> tuple[bytes, str]:
        # Imported here so that reading a release, or writing one of URLs, never loads the decoder.
        from PIL import Image

        from placesbuild.imaging.decoder import decode
        from placesbuild.imaging.resample import resample
        from placesbuild.imaging.resize import encode_jpeg

        resized = size != (job.width, job.height)
        if not resized and (job.format, job.extension) == ("JPEG", "jpg"):
            stripped = strip_metadata(stored)
            if stripped and not (stripped.may_be_turned and decode(stored, "L", at_least=1).turned):
                return stripped.data, ""
        decoded = decode(stored, at_least=self.side)
        pixels, cropped = decoded.pixels, self.fit == "crop" and job.width != job.height
        if cropped:
            side = min(pixels.shape[:2])
            top, left = ((length - side) // 2 for length in pixels.shape[:2])
            pixels = resample(pixels[top : top + side, left : left + side], (side, side), size)
        elif resized:
            pixels = resample(pixels, decoded.extent, size)
        changes = "cropped and resized" if cropped else "resized" if resized else "re-encoded"
        if job.extension == PIXELS:
            return pixels.tobytes(), changes
        if job.extension == "jpg":
            return encode_jpeg(pixels, self.quality), changes
        stream = io.BytesIO()
        Image.fromarray(pixels).save(stream, "PNG", compress_level=3)
        return stream.getvalue(), changes
