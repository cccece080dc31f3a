"""Smaller versions of an image."""

import io

from PIL import Image

from placesbuild.imaging.decoder import decode


def shrink(data: bytes, shorter_side: int) -> Image.Image:
    """Decode with the shorter side at most that long, in the same proportions."""
    image, _, width, height, _ = decode(data, at_least=shorter_side)
    scale = min(1.0, shorter_side / min(width, height))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return image.resize(size, Image.Resampling.BICUBIC)


def encode_jpeg(image: Image.Image, quality: int) -> bytes:
    """A JPEG file with no metadata."""
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=quality, comment=b"")
    return stream.getvalue()
