"""Resizing at the quality of a Lanczos filter, with OpenCV's vector code."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from placesbuild.imaging.decoder import Pixels

_LOBES = 3


def resample(pixels: Pixels, extent: tuple[float, float], size: tuple[int, int]) -> Pixels:
    """`extent` is the picture's true size: a JPEG decoded at reduced scale ends in a part of a pixel."""
    import cv2

    cv2.setNumThreads(1)  # Each core has a worker already.
    # Averaging boxes of pixels leaves a ratio below 4, which a short filter can handle.
    boxes = (max(1, int(extent[0] / (2 * size[0]))), max(1, int(extent[1] / (2 * size[1]))))
    if boxes != (1, 1):
        pixels = np.asarray(Image.fromarray(pixels).reduce(boxes))
    across, down = (length / box / side for length, box, side in zip(extent, boxes, size, strict=True))
    if max(across, down) > 1:
        pixels = np.asarray(cv2.sepFilter2D(pixels, -1, _low_pass(across), _low_pass(down)))
    resized = cv2.resize(pixels, None, fx=1 / across, fy=1 / down, interpolation=cv2.INTER_CUBIC)
    return np.asarray(resized[: size[1], : size[0]])


@lru_cache(maxsize=1024)
def _low_pass(ratio: float) -> NDArray[np.float64]:
    """Takes out the detail that a grid this much coarser would turn into moiré."""
    reach = max(_LOBES, round(1.75 * ratio))
    distances = np.arange(-reach, reach + 1) / max(1.0, ratio)
    weights: NDArray[np.float64] = np.sinc(distances) * np.sinc(distances / _LOBES)
    return weights / float(weights.sum())
