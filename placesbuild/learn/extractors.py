"""The features of a MODEL argument."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from placesbuild.imaging.refs import ImageRef
from placesbuild.learn.features import Features


@dataclass(frozen=True)
class ModelFeatures:
    """The last hidden layer, with the model's own preprocessing. Torch loads only if there is work."""

    model: str

    @property
    def name(self) -> str:
        return Path(self.model).name

    @property
    def identity(self) -> str:
        return f"{self.model}; last hidden layer; own preprocessing 1"

    def extract(self, refs: Sequence[ImageRef]) -> Iterator[Features]:
        from placesbuild.learn.inference import infer
        from placesbuild.learn.models import LastHiddenLayer, load_model

        model = load_model(self.model)
        return infer(LastHiddenLayer(model), model.preprocessing.pixels, refs)
