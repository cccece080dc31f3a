"""A model's probabilities for image files."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.formats.photos import Photos
from placesbuild.imaging.refs import reading_again
from placesbuild.learn.inference import infer
from placesbuild.learn.models import Model, Normalise
from placesbuild.progress import progress

# The share of the side that each of ten crops covers, where the model's own crop is the whole image.
_USUAL_CROP = 0.875


class _Probabilities(torch.nn.Module):
    """The mean over the centre and the corners of a larger image, and over their mirror images."""

    def __init__(self, model: Model, margin: int) -> None:
        super().__init__()
        self.normalise, self.network, self.size = (
            Normalise(model.preprocessing),
            model.network,
            model.preprocessing.size,
        )
        corners = [(0, 0), (0, margin), (margin, 0), (margin, margin)]
        self.origins = [(margin // 2, margin // 2), *(corners if margin else [])]
        self.mirror = bool(margin) and model.mirror

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        images = self.normalise(pixels)
        views = [images[..., top : top + self.size, left : left + self.size] for top, left in self.origins]
        views += [view.flip(3) for view in views] if self.mirror else []
        return torch.stack([self.network(view).float().softmax(1) for view in views]).mean(0)


def check_crops(crops: int) -> None:
    if crops not in (1, 10):
        raise UsageError(f"--crops is 1 or 10, not {crops}.")


def require_classes(model: Model) -> None:
    if not model.classes:
        raise PlacesbuildError(f"{model.name} names no classes; give it some with `placesbuild train --model`.")


def probabilities(model: Model, photos: Photos, crops: int = 1) -> Iterator[NDArray[np.float32]]:
    """Rows in order, some at a time. A model that never saw mirror images gets five crops in place of ten."""
    preprocessing = model.preprocessing
    if crops > 1:
        crop = (
            preprocessing.crop if round(preprocessing.size / preprocessing.crop) > preprocessing.size else _USUAL_CROP
        )
        preprocessing = replace(preprocessing, size=round(preprocessing.size / crop), crop=1.0)
    network = _Probabilities(model, preprocessing.size - model.preprocessing.size)
    with progress(f"Classifying ({model.name})", len(photos)) as bar, reading_again():
        for block in infer(network, preprocessing.pixels, photos.refs()):
            if not np.isfinite(block).all():
                raise PlacesbuildError(f"{model.name} gives scores that are not finite.")
            bar.update(len(block))
            yield block
