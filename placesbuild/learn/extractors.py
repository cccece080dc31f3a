"""The features of a MODEL argument."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from placesbuild.errors import UsageError
from placesbuild.imaging.decoder import decode
from placesbuild.imaging.refs import ImageRef
from placesbuild.learn.features import Features
from placesbuild.learn.model_identity import model_identity, weights_file
from placesbuild.workspace.cache import open_shelf

FINEST_DETAIL = 112
"""Pixels: about half the side of the smallest image that a crawl keeps, which averages JPEG's blocks away."""


@dataclass(frozen=True)
class EvenView:
    """The whole picture as a small square, so that resolution, compression and shape leave little trace."""

    detail: int = FINEST_DETAIL
    grey: bool = False

    def __str__(self) -> str:
        return f"whole pictures at {self.detail}×{self.detail} pixels, {'without' if self.grey else 'with'} colour"

    def pixels(self, data: bytes, size: int, channels: int) -> NDArray[np.uint8]:
        # Decoding at twice the detail keeps libjpeg's own, cruder reduction out of the result.
        image = decode(data, "L" if self.grey or channels == 1 else "RGB", at_least=2 * self.detail).image
        small = image.resize((self.detail, self.detail), Image.Resampling.BILINEAR)
        square = small.resize((size, size), Image.Resampling.BICUBIC).convert("L" if channels == 1 else "RGB")
        return np.asarray(square).reshape(size, size, channels)


@dataclass(frozen=True)
class ModelFeatures:
    """The last hidden layer, with the model's own preprocessing or `view`. Torch loads only if there is work."""

    model: str
    view: EvenView | None = None

    @property
    def name(self) -> str:
        return Path(self.model).resolve().name if Path(self.model).exists() else Path(self.model).name

    @cached_property
    def identity(self) -> str:
        return f"{model_identity(self.model)}; last hidden layer; {self.view or 'own preprocessing'} 1"

    def check(self) -> None:
        """Raise now, before images are read, if the model cannot be had. One that has loaded before passes."""
        key = model_identity(self.model).encode(errors="backslashreplace")
        with open_shelf("models", "loaded") as shelf:
            if not shelf.get([key]):
                from placesbuild.learn.models import load_model

                load_model(self.model)
                shelf.put([(key, b"")])

    def extract(self, refs: Iterable[ImageRef]) -> Iterator[Features]:
        return self._runner(refs)

    @cached_property
    def _runner(self) -> Callable[[Iterable[ImageRef]], Iterator[Features]]:
        from placesbuild.learn.inference import Runner
        from placesbuild.learn.models import LastHiddenLayer, load_model, load_timm_model

        # Enlarged pictures are blurred, and networks respond to the degree of blur.
        size = _size_for(self.model, self.view.detail) if self.view and not weights_file(self.model) else None
        model = load_timm_model(self.model, size) if size else load_model(self.model)
        own = model.preprocessing
        prepare = partial(self.view.pixels, size=own.size, channels=len(own.mean)) if self.view else own.pixels
        return Runner(LastHiddenLayer(model), prepare, cpu_batch=32 if own.size <= FINEST_DETAIL else 8)


def named_extractors(models: Sequence[str | Path], view: EvenView | None = None) -> dict[str, ModelFeatures]:
    """Checked extractors by their short names, or by the models as given where short names would be equal."""
    if isinstance(models, str) or not models:
        raise UsageError("Give a list of one model or more.")
    extractors = [ModelFeatures(model, view) for model in dict.fromkeys(map(str, models))]
    for extractor in extractors:
        extractor.check()
    names = Counter(extractor.name for extractor in extractors)
    return {one.name if names[one.name] == 1 else one.model: one for one in extractors}


def _size_for(name: str, detail: int) -> int | None:
    """The input size nearest to `detail` at which a timm model works well; None for one with a fixed size."""
    import timm

    if name.startswith("resnet"):
        return max(detail, FINEST_DETAIL // 2)
    flexible = name.startswith("vit_") or (timm.is_model(name) and not timm.get_pretrained_cfg(name).fixed_input_size)
    return FINEST_DETAIL if flexible else None
