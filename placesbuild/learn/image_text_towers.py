"""The two halves of an image-text model. Importing this imports torch and transformers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers

from placesbuild.learn.features import Features
from placesbuild.learn.inference import best_device
from placesbuild.learn.models import Normalise
from placesbuild.learn.preprocessing import Preprocessing


class _ImageTower(torch.nn.Module):
    def __init__(self, model: Any, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.normalise = Normalise(preprocessing)
        self.vision = model.vision_model
        # CLIP projects the pooled vector; SigLIP's is final.
        self.project = getattr(model, "visual_projection", torch.nn.Identity())

    def forward(self, pixels: torch.Tensor) -> Any:
        return self.project(self.vision(pixel_values=self.normalise(pixels)).pooler_output)


def image_tower(name: str) -> tuple[torch.nn.Module, Preprocessing]:
    model = _load(name)
    known = transformers.AutoImageProcessor.from_pretrained(name)
    size = model.config.vision_config.image_size
    preprocessing = Preprocessing(size, squash=True, mean=tuple(known.image_mean), std=tuple(known.image_std))
    return _ImageTower(model, preprocessing), preprocessing


def text_tower(name: str) -> tuple[Callable[[list[str]], Features], float]:
    """The encoder, and the factor that turns a cosine into a logit."""
    model, device = _load(name), best_device()
    # This reads tokenizer.json; the class that SigLIP names would need sentencepiece and protobuf.
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(name)
    text = model.text_model.to(device)
    project = getattr(model, "text_projection", torch.nn.Identity()).to(device)
    length = model.config.text_config.max_position_embeddings

    def encode(sentences: list[str]) -> Features:
        # SigLIP reads its answer from the last position, so it needs the padding that it was trained with.
        tokens = tokenizer(sentences, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            return np.asarray(project(text(input_ids=tokens["input_ids"].to(device)).pooler_output).cpu().numpy())

    return encode, float(model.logit_scale.detach().exp())


def _load(name: str) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers.AutoModel.from_pretrained(name, use_safetensors=True).float().eval()
