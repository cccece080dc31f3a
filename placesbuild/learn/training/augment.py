"""From packed records to a network's input, a batch at a time.

All of an image's augmentation is two affine maps: one of positions (crop, zoom, turn, shift, flips) and one of
colours (YCbCr to RGB, jitter, normalisation). The host draws those few numbers and the device applies them.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample

from placesbuild.learn.recipes import Augmentation
from placesbuild.learn.training.pack import Planes

# What Cb and Cr, less 128, add to red, green and blue in JPEG's colour space.
_COLOUR_TO_RGB = np.array([[0, 1.402], [-0.344136, -0.714136], [1.772, 0]])
# Slices of about this many output pixels keep the intermediate arrays in a core's cache.
_PIXELS_PER_CPU_SLICE = 200_000


def draw_maps(
    random: np.random.Generator, count: int, augmentation: Augmentation, layout: Planes
) -> NDArray[np.float32]:
    """For each image, six numbers that map positions, and then a weight for each plane and a bias, by channel."""
    maps = (_positions(random, count, augmentation, layout), _colours(random, count, augmentation.colour, layout))
    return np.concatenate([part.reshape(count, -1) for part in maps], axis=1, dtype=np.float32)


def _positions(random: np.random.Generator, count: int, wanted: Augmentation, layout: Planes) -> NDArray[np.float64]:
    """From output to stored coordinates, both from -1 to 1."""
    smallest, largest = wanted.area or ((layout.preprocessing.size / layout.side) ** 2,) * 2
    area = random.uniform(smallest, largest, (count, 1))
    aspect = wanted.aspect ** random.uniform(-1, 1, (count, 1))
    extent = np.sqrt(area * np.hstack([aspect, 1 / aspect])).clip(max=max(1.0, largest**0.5))
    centre = random.uniform(-1, 1, (count, 2)) * (1 - extent).clip(0)
    centre += random.uniform(-2, 2, (count, 2)) * wanted.shift * extent
    # A crop that starts on a whole pixel, and is not rescaled, is not blurred.
    centre = ((centre - extent + 1) * layout.side / 2).round() * 2 / layout.side - 1 + extent
    flips = (random.random((count, 2)) < 0.5) & np.array([wanted.mirror, wanted.upside_down])
    angle = np.radians(random.uniform(-wanted.rotate, wanted.rotate, count))
    turn = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], axis=1).reshape(count, 2, 2)
    return np.concatenate([turn * np.where(flips, -extent, extent)[:, None], centre[..., None]], axis=2)


def _colours(random: np.random.Generator, count: int, jitter: float, layout: Planes) -> NDArray[np.float64]:
    mean, std = (255 * np.array(values)[:, None] for values in (layout.preprocessing.mean, layout.preprocessing.std))
    brightness, contrast, saturation = random.uniform(1 - jitter, 1 + jitter, (3, count, 1, 1))
    weights = [brightness * contrast * np.ones_like(mean)]
    bias = brightness * (1 - contrast) * 128 - mean
    if layout.colour_side:
        weights.append(brightness * contrast * saturation * _COLOUR_TO_RGB)
        bias = bias - 128 * weights[1].sum(axis=2, keepdims=True)
    return np.asarray(np.concatenate([*weights, bias], axis=2) / std)


class Render(torch.nn.Module):
    """Apply the maps, giving normalised images in the channels-last layout."""

    steps: Tensor

    def __init__(self, layout: Planes, dtype: torch.dtype) -> None:
        super().__init__()
        self.size, self.side, self.colour_side = layout.preprocessing.size, layout.side, layout.colour_side
        self.channels = len(layout.preprocessing.mean)
        self.dtype = dtype
        self.register_buffer("steps", (2 * torch.arange(self.size) + 1) / self.size - 1)

    def forward(self, records: Tensor, maps: Tensor) -> Tensor:
        if records.device.type != "cpu" or torch.compiler.is_compiling():
            return self._planar(records, maps).to(self.dtype, memory_format=torch.channels_last)
        shape = (len(records), self.channels, self.size, self.size)
        images = torch.empty(shape, dtype=self.dtype, memory_format=torch.channels_last)
        count = torch.get_num_threads() * max(1, _PIXELS_PER_CPU_SLICE // self.size**2)
        for part, some, their_maps in zip(images.split(count), records.split(count), maps.split(count), strict=True):
            part.copy_(self._planar(some, their_maps))
        return images

    def _planar(self, records: Tensor, maps: Tensor) -> Tensor:
        across, down, centre = maps[:, :6].reshape(-1, 2, 3, 1, 1).unbind(2)
        grid = ((across * self.steps + centre) + down * self.steps[:, None]).permute(0, 2, 3, 1)
        *weights, bias = maps[:, 6:].reshape(len(maps), self.channels, -1, 1, 1).unbind(2)

        def sample(planes: Tensor, side: int) -> Tensor:
            stored = planes.float().view(len(planes), -1, side, side)
            return grid_sample(stored, grid, padding_mode="border", align_corners=False)

        images = sample(records[:, : self.side**2], self.side) * weights[0]
        if self.colour_side:
            colour = sample(records[:, self.side**2 :], self.colour_side)
            images.addcmul_(colour[:, :1], weights[1]).addcmul_(colour[:, 1:], weights[2])
        return images.add_(bias)
