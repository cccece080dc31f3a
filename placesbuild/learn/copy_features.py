"""Features under which the copies of a photograph lie close together."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from placesbuild.imaging.content import grey_content
from placesbuild.imaging.refs import ImageRef
from placesbuild.learn.features import Features

MODEL = "mobilenetv3_small_100.lamb_in1k"
SIDE = 96


class CopyFeatures:
    """Torch loads only if there is work."""

    name = "copies"
    identity = f"{MODEL}; middle layer; grey content at {SIDE} px; four turns; 1"

    def extract(self, refs: Iterable[ImageRef]) -> Iterator[Features]:
        return self._runner(refs)

    @cached_property
    def _runner(self) -> Callable[[Iterable[ImageRef]], Iterator[Features]]:
        from placesbuild.learn.copy_network import CopyNetwork, download_weights
        from placesbuild.learn.inference import Runner

        return Runner(CopyNetwork(download_weights(MODEL)), _square, cpu_batch=32)


def _square(data: bytes) -> NDArray[np.uint8]:
    """Without colour, borders or proportions, which copies change."""
    return np.asarray(grey_content(data, SIDE).resize((SIDE, SIDE), Image.Resampling.BILINEAR))[..., None]
