"""Resizing at the quality of a Lanczos filter, with OpenCV's vector code."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_LOBES = 3


def resample(image: Image.Image, extent: tuple[float, float], size: tuple[int, int]) -> Image.Image:
    """`extent` is the picture's true size: a JPEG decoded at reduced scale ends in a part of a pixel."""
    import cv2

    cv2.setNumThreads(1)  # Each core has a worker already.
    # Averaging boxes of pixels leaves a ratio below 4, which a short filter can handle.
    boxes = (max(1, int(extent[0] / (2 * size[0]))), max(1, int(extent[1] / (2 * size[1]))))
    pixels = np.asarray(image if boxes == (1, 1) else image.reduce(boxes))
    across, down = (length / box / side for length, box, side in zip(extent, boxes, size, strict=True))
    if max(across, down) > 1:
        pixels = cv2.sepFilter2D(pixels, -1, _low_pass(across), _low_pass(down))
    resized = cv2.resize(pixels, None, fx=1 / across, fy=1 / down, interpolation=cv2.INTER_CUBIC)
    return Image.fromarray(resized[: size[1], : size[0]])


def _low_pass(ratio: float) -> NDArray[np.float64]:
    """Takes out the detail that a grid this much coarser would turn into moiré."""
    reach = max(_LOBES, round(1.75 * ratio))
    distances = np.arange(-reach, reach + 1) / max(1.0, ratio)
    weights: NDArray[np.float64] = np.sinc(distances) * np.sinc(distances / _LOBES)
    return weights / float(weights.sum())
