"""An image-text model from Hugging Face, such as SigLIP or CLIP: pictures and sentences as comparable vectors."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from placesbuild.errors import PlacesbuildError
from placesbuild.imaging.refs import ImageRef
from placesbuild.learn.features import Features, unit_rows
from placesbuild.parallel import batches
from placesbuild.progress import progress
from placesbuild.workspace.cache import open_shelf

_SENTENCES_PER_BATCH = 16


@dataclass(frozen=True)
class ImageTextFeatures:
    """An Extractor. The product of its vector for an image and one from `sentences` is the model's logit."""

    model: str
    """A name on Hugging Face, or a folder."""

    @property
    def name(self) -> str:
        return Path(self.model).name

    @property
    def identity(self) -> str:
        files = sorted(Path(self.model).resolve().glob("*.safetensors"))
        stamps = "".join(f"; {file}:{file.stat().st_mtime_ns}" for file in files)
        return f"{self.model}{stamps}; image-text; stretched to a square 1"

    def extract(self, refs: Iterable[ImageRef]) -> Iterator[Features]:
        return self._runner(refs)

    @cached_property
    def _runner(self) -> Callable[[Iterable[ImageRef]], Iterator[Features]]:
        from placesbuild.learn.image_text_towers import image_tower
        from placesbuild.learn.inference import Runner

        with self._loading():
            tower, preprocessing = image_tower(self.model)
        return Runner(tower, preprocessing.pixels)

    def sentences(self, texts: Sequence[str]) -> Features:
        """A row for each text, as long as the model's logit scale. They are cached too."""
        keys = [text.encode() for text in texts]
        with open_shelf("sentences", self.identity) as shelf:
            known = shelf.get(keys)
            if missing := [key for key in dict.fromkeys(keys) if key not in known]:
                from placesbuild.learn.image_text_towers import text_tower

                with self._loading():
                    encode, scale = text_tower(self.model)
                with progress(f"Phrases ({self.name})", len(missing), "phrases") as bar:
                    for batch in batches(missing, _SENTENCES_PER_BATCH):
                        vectors = unit_rows(encode([key.decode() for key in batch])) * np.float32(scale)
                        entries = dict(zip(batch, map(np.ndarray.tobytes, vectors), strict=True))
                        shelf.put(entries.items())
                        known |= entries
                        bar.update(len(batch))
        return np.stack([np.frombuffer(known[key], np.float32) for key in keys])

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, AttributeError) as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise PlacesbuildError(f"{self.model} cannot be loaded as an image-text model: {cause}.") from error
