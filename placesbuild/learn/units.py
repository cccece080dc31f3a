"""Looking inside a network: its first filters, what excites its deeper units, and where a class is seen."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from placesbuild.errors import PlacesbuildError
from placesbuild.imaging.refs import ImageRef
from placesbuild.learn.inference import infer
from placesbuild.learn.models import Model, Normalise
from placesbuild.learn.networks import Stack
from placesbuild.progress import progress

Floats = NDArray[np.float32]

_LAYERS_SHOWN = 4
# Inference runs one network on several threads, each with its own batch.
_thread = threading.local()


def first_filters(model: Model) -> Floats:
    """Filter × height × width × channel, each scaled to 0 to 1 with zero at mid grey."""
    layer = next(layer for layer in model.network.modules() if isinstance(layer, nn.Conv2d | nn.Linear))
    weights = layer.weight.detach()
    if weights.ndim == 2:
        weights = weights.view(len(weights), -1, model.preprocessing.size, model.preprocessing.size)
    largest = weights.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12)
    return np.asarray((0.5 + weights / largest / 2).permute(0, 2, 3, 1).numpy())


def choose_layers(model: Model, names: Sequence[str] = ()) -> list[str]:
    """Those named, or else a few stages from shallow to deep. A name that this network lacks is skipped."""
    network: Any = model.network
    if names:
        known = dict(network.named_modules())
        return [name for name in names if name in known]
    if isinstance(network, Stack):
        stages = [name for name, layer in network.named_modules() if isinstance(layer, nn.ReLU)]
    else:
        stages = [stage["module"] for stage in getattr(network, "feature_info", [])]
    # The first stage is left to the filters, unless it is the only one.
    stages = [name for name in stages[1:] or stages if name in dict(network.named_modules())]
    picks = np.linspace(0, len(stages) - 1, min(len(stages), _LAYERS_SHOWN)).round().astype(int)
    return [stages[pick] for pick in picks]


def _as_maps(output: Tensor, network: Any) -> Tensor:
    """Image × unit × height × width, from feature maps in either order, from tokens or from a dense layer."""
    if output.ndim == 2:
        return output[..., None, None]
    if output.ndim == 3:
        side = int((output.shape[1] - getattr(network, "num_prefix_tokens", 0)) ** 0.5)
        return output[:, -side * side :].reshape(len(output), side, side, -1).permute(0, 3, 1, 2)
    channels_last = getattr(network, "output_fmt", "") == "NHWC" and output.shape[1] == output.shape[2]
    return output.permute(0, 3, 1, 2) if channels_last else output


def _note_peaks(name: str, _layer: nn.Module, _inputs: Any, output: Any) -> None:
    if isinstance(output, Tensor):
        _thread.peaks[name] = _as_maps(output, _thread.network).amax((2, 3)).float()


class _Peaks(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.normalise, self.network = Normalise(model.preprocessing), model.network

    def by_layer(self, pixels: Tensor) -> dict[str, Tensor]:
        peaks: dict[str, Tensor] = {}
        _thread.peaks, _thread.network = peaks, self.network
        self.network(self.normalise(pixels))
        return peaks

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat(list(self.by_layer(pixels).values()), 1)


def unit_responses(model: Model, layers: Sequence[str], refs: Sequence[ImageRef]) -> dict[str, Floats]:
    """For each layer, image × unit: the unit's strongest response anywhere in the image."""
    if not layers:
        return {}
    hooks = [model.network.get_submodule(name).register_forward_hook(partial(_note_peaks, name)) for name in layers]
    try:
        peaks, look = _Peaks(model), model.preprocessing
        with torch.no_grad():
            trial = peaks.by_layer(torch.zeros(1, len(look.mean), look.size, look.size))
        if silent := [name for name in layers if name not in trial]:
            raise PlacesbuildError(f"The layer {silent[0]} of {model.name} gives no output that can be shown.")
        blocks = []
        with progress(f"Units ({model.name})", len(refs)) as bar:
            for block in infer(peaks, look.pixels, refs):
                blocks.append(block)
                bar.update(len(block))
    finally:
        for hook in hooks:
            hook.remove()
    ends = np.cumsum([output.shape[1] for output in trial.values()])
    return dict(zip(trial, np.split(np.concatenate(blocks), ends[:-1], axis=1), strict=True))


def activation_map(model: Model, pixels: NDArray[np.uint8]) -> tuple[int, float, Floats]:
    """The likeliest class, its probability, and how much each place adds to its score.

    The map is gradient × activation over the last feature map. After global average pooling, that is exactly
    the class activation map of Zhou and others (2016).
    """
    network: Any = model.network
    images = Normalise(model.preprocessing)(torch.tensor(pixels).permute(2, 0, 1)[None].float()).requires_grad_()
    # A class token reads the patches in the last block's attention. After it they have no gradient, and before
    # its normalisation, which ignores scale, gradient × activation is zero.
    reads_class_token = getattr(network, "global_pool", "") == "token" and hasattr(network, "blocks")
    tokens: list[Tensor] = []
    norm = getattr(network.blocks[-1] if reads_class_token else None, "norm1", nn.Identity())
    with norm.register_forward_hook(lambda _norm, _inputs, output: tokens.append(output)), torch.enable_grad():
        maps = network.forward_features(images)
        logits = network.forward_head(maps)[0]
        watched, best = (tokens[0] if tokens else maps), int(logits.argmax())
        (gradient,) = torch.autograd.grad(logits[best], watched)
    evidence = _as_maps(gradient * watched.detach(), network).sum(1)[0]
    return best, float(logits.detach().softmax(0)[best]), evidence.numpy()
