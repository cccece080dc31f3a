"""Smaller versions of an image."""

import numpy as np
import simplejpeg
from PIL import Image

from placesbuild.imaging.decoder import Pixels, decode


def shrink(data: bytes, shorter_side: int) -> Image.Image:
    """Decode with the shorter side at most that long, in the same proportions."""
    decoded = decode(data, at_least=shorter_side)
    width, height = decoded.width, decoded.height
    scale = min(1.0, shorter_side / min(width, height))
    size = (max(1, round(width * scale)), max(1, round(height * scale)))
    return decoded.image.resize(size, Image.Resampling.BICUBIC)


def encode_jpeg(image: Image.Image | Pixels, quality: int) -> bytes:
    """A JPEG file with no metadata, from RGB."""
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(image), quality, colorsubsampling="420"))
