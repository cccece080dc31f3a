"""How a file becomes a network's input. It travels with the weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from placesbuild.imaging.decoder import decode


@dataclass(frozen=True)
class Preprocessing:
    size: int
    """The side of the square that the network sees."""
    crop: float = 1.0
    """The share of the shorter side that the central square covers."""
    squash: bool = False
    """Stretch the whole image to a square first, as Places' 256×256 files were made."""
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    """For each channel, on a scale of 0 to 1. One channel means grey."""
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def pixels(self, data: bytes) -> NDArray[np.uint8]:
        """Height × width × channel, not yet normalised."""
        mode = "L" if len(self.mean) == 1 else "RGB"
        image = decode(data, mode, at_least=round(self.size / self.crop)).image  # type: ignore[arg-type]
        square = image.resize((self.size, self.size), Image.Resampling.BICUBIC, self._window(*image.size))
        return np.asarray(square).reshape(self.size, self.size, -1)

    def _window(self, width: int, height: int) -> tuple[float, float, float, float]:
        if self.squash:
            left, top = (length * (1 - self.crop) / 2 for length in (width, height))
            return left, top, width - left, height - top
        # The whole pixels that torchvision would crop after resizing; half a pixel's shift shows in the features.
        wide, high = (int(int(self.size / self.crop) * length / min(width, height)) for length in (width, height))
        left, top = round((wide - self.size) / 2), round((high - self.size) / 2)
        return (
            left * width / wide,
            top * height / high,
            (left + self.size) * width / wide,
            (top + self.size) * height / high,
        )
