"""The part of an image that is the photograph: in grey, without frames, caption bars and letterboxing."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from placesbuild.imaging.decoder import decode

# A line of a frame may stray this many grey levels from the frame's colour, in this share of its pixels.
_NOISE = 8
_STRAY_SHARE = 0.05
# Where a frame ends, this share of a line leaves its colour at once. A clear sky ends more gradually.
_EDGE_SHARE = 0.5
_EDGE_STEP = 16  # grey levels
_LEAST_KEPT = 0.25  # of a side
_SAMPLES = 40  # of a line


def grey_content(data: bytes, at_least: int) -> Image.Image:
    pixels = decode(data, "L", at_least).pixels
    # Twice over: a frame's sides are bare lines only once the caption bar is gone, and the other way round.
    for _ in range(2):
        before = pixels.shape
        pixels = _between_bars(_between_bars(pixels).T).T
        if pixels.shape == before:
            break
    return Image.fromarray(np.ascontiguousarray(pixels))


def _between_bars(lines: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The longest run of lines between two bars of the outermost colour. A single bar is more often a sky."""
    count, length = lines.shape
    sampled = lines[:, length // 16 : length - length // 16 : max(1, length // _SAMPLES)].astype(np.int16)
    distances = np.abs(sampled - sampled[0, sampled.shape[1] // 2])
    bare = np.flatnonzero((distances > _NOISE).sum(axis=1) <= _STRAY_SHARE * sampled.shape[1])
    if len(bare) < 2 or bare[0] > 0:
        return lines
    longest = int(np.diff(bare).argmax())
    before, after = int(bare[longest]), int(bare[longest + 1])
    if after - before < max(8, _LEAST_KEPT * count):
        return lines
    # The line next to a bar is mixed with it, and compression ripples the one after. One edge is enough,
    # since a white frame has none against a white sky.
    edges = (distances[[before + 3, after - 3]] > _EDGE_STEP).mean(axis=1)
    return lines[before + 2 : after - 1] if edges.max() > _EDGE_SHARE else lines
