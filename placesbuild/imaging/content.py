"""The part of an image that is the photograph: in grey, without borders and letterbox bars."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from placesbuild.imaging.decoder import decode

# A line of a border may stray this many grey levels from the border's colour, in this share of its pixels.
_NOISE = 10
_STRAY_SHARE = 0.03
_LEAST_KEPT = 0.25  # of a side


def grey_content(data: bytes, at_least: int) -> Image.Image:
    image = decode(data, "L", at_least).image
    pixels = np.asarray(image)
    top, bottom = _span(pixels)
    left, right = _span(pixels[top:bottom].T)
    return image.crop((left, top, right, bottom))


def _span(lines: NDArray[np.uint8]) -> tuple[int, int]:
    """The lines between two bars of one colour. A single bar is more often a clear sky, so it stays."""
    # Every few pixels of a line tell as much as all of them.
    sampled = lines[:, :: max(1, lines.shape[1] // 64)].astype(np.int16)
    colour = int(sampled[0, sampled.shape[1] // 2])
    if abs(int(sampled[-1, sampled.shape[1] // 2]) - colour) > _NOISE:
        return 0, len(lines)
    content = np.flatnonzero((np.abs(sampled - colour) > _NOISE).mean(axis=1) > _STRAY_SHARE)
    if not len(content) or content[-1] - content[0] < _LEAST_KEPT * len(lines) or content[0] == 0:
        return 0, len(lines)
    # The outermost line of content is mixed with the bar.
    start, end = int(content[0]) + 1, int(content[-1])
    return (start, end) if end - start > 1 else (0, len(lines))
