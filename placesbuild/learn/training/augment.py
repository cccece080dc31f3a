"""From packed records to a network's input, a batch at a time.

All of an image's augmentation is two affine maps: one of positions (crop, zoom, turn, shift, flips) and one of
colours (YCbCr to RGB, jitter, normalisation). The host draws those few numbers and the device applies them.
"""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import grid_sample

from placesbuild.learn.recipes import Augmentation
from placesbuild.learn.training.pack import Planes
from placesbuild.parallel import parallel_map

# What Cb and Cr, less 128, add to red, green and blue in JPEG's colour space.
_COLOUR_TO_RGB = np.array([[0, 1.402], [-0.344136, -0.714136], [1.772, 0]])
_BILINEAR_TO_EDGE = (cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE)
_PIXELS_PER_TASK = 200_000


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
        across, down, centre = maps[:, :6].reshape(-1, 2, 3, 1, 1).unbind(2)
        grid = ((across * self.steps + centre) + down * self.steps[:, None]).permute(0, 2, 3, 1)
        *weights, bias = maps[:, 6:].reshape(len(maps), self.channels, -1, 1, 1).unbind(2)

        def sample(planes: Tensor, side: int) -> Tensor:
            stored = planes.float().view(len(planes), -1, side, side)
            return grid_sample(stored, grid, padding_mode="border", align_corners=False)

        images = torch.addcmul(bias, sample(records[:, : self.side**2], self.side), weights[0])
        if self.colour_side:
            colour = sample(records[:, self.side**2 :], self.colour_side)
            images.addcmul_(colour[:, :1], weights[1]).addcmul_(colour[:, 1:], weights[2])
        return images.to(self.dtype, memory_format=torch.channels_last)

    def on_cores(self, records: Tensor, maps: Tensor) -> Tensor:
        """The same on the CPU, but for rounding. Warping bytes keeps the work on an image within a core's cache."""
        size, numbers = self.size, maps.numpy().astype(np.float64)
        from_pixels = np.array([[2, 0, 1 - size], [0, 2, 1 - size], [0, 0, size]]) / size
        # From output pixels to stored coordinates that run from 0 to 1.
        positions = (numbers[:, :6].reshape(-1, 2, 3) @ from_pixels + [0, 0, 1]) / 2
        sides = [self.side, self.colour_side, self.colour_side][: self.channels]
        stored = [part.numpy() for part in records.split([side**2 for side in sides], 1)]
        warps = [positions * side - [0, 0, 0.5] for side in sides]
        colours = numbers[:, 6:].reshape(len(numbers), self.channels, -1)
        images = torch.empty(len(records), size, size, self.channels)
        outputs = images.squeeze(3).numpy()

        def fill(rows: range) -> None:
            for row in rows:
                planes = [
                    cv2.warpAffine(plane[row].reshape(side, side), warp[row], (size, size), None, *_BILINEAR_TO_EDGE)
                    for plane, warp, side in zip(stored, warps, sides, strict=True)
                ]
                cv2.transform(cv2.merge(planes).astype(np.float32), colours[row], outputs[row])

        count = max(1, _PIXELS_PER_TASK // size**2)
        tasks = [range(len(records))[start : start + count] for start in range(0, len(records), count)]
        if len(tasks) == 1:
            fill(tasks[0])
        else:
            list(parallel_map(fill, tasks, "threads"))
        return images.permute(0, 3, 1, 2).to(self.dtype)
