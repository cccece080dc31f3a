"""The first two thirds of MobileNetV3-Small, made blind to tone and to quarter turns.

It is put together here from timm's weights, because importing timm takes as long as embedding 1,500 images.
"""

from collections.abc import Mapping

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from placesbuild.errors import PlacesbuildError

Weights = Mapping[str, Tensor]

# The name, stride and activation of each block after the first. Their widths come with the weights.
_BLOCKS = (
    *(("1.0", 2, nn.ReLU), ("1.1", 1, nn.ReLU)),
    *(("2.0", 2, nn.Hardswish), ("2.1", 1, nn.Hardswish), ("2.2", 1, nn.Hardswish)),
    *(("3.0", 1, nn.Hardswish), ("3.1", 1, nn.Hardswish)),
)


def download_weights(model: str) -> dict[str, Tensor]:
    try:
        return load_file(hf_hub_download(f"timm/{model}", "model.safetensors"))
    except Exception as error:  # The hub's client raises the errors of whichever HTTP library it uses.
        raise PlacesbuildError(
            f"The weights of {model} cannot be loaded ({' '.join(str(error).split())}); --hash-only needs no model."
        ) from error


class CopyNetwork(nn.Module):
    """A middle layer tells one photograph from a similar scene better than the last, and costs less."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        weights = {**weights, "conv_stem.weight": weights["conv_stem.weight"].sum(1, keepdim=True)}
        self.layers = nn.Sequential(
            *_layer(weights, "conv_stem", "bn1", nn.Hardswish, stride=2),
            *_layer(weights, "blocks.0.0.conv_dw", "blocks.0.0.bn1", nn.ReLU, stride=2),
            _Excitation(weights, "blocks.0.0.se"),
            *_layer(weights, "blocks.0.0.conv_pw", "blocks.0.0.bn2", nn.Identity),
            *(_Block(weights, f"blocks.{name}", stride, activation) for name, stride, activation in _BLOCKS),
            *_layer(weights, "blocks.4.0.conv_pw", "blocks.4.0.bn1", nn.Hardswish),
        )

    def forward(self, grey: Tensor) -> Tensor:
        spread, mean = torch.std_mean(grey, (2, 3), keepdim=True)
        grey = (grey - mean) / (spread + 8)
        turns = torch.cat([torch.rot90(grey, turn, (2, 3)).permute(0, 2, 3, 1) for turn in range(4)])
        maps: Tensor = self.layers(turns.permute(0, 3, 1, 2))
        # The middle counts most, since crops keep it.
        side = maps.shape[2]
        window = torch.sin(torch.pi * (torch.arange(side, device=maps.device) + 0.5) / side).sqrt()
        pooled: Tensor = (maps.float() * (window[:, None] * window)).mean((2, 3))
        return pooled.view(4, -1, pooled.shape[1]).mean(0)


class _Block(nn.Module):
    def __init__(self, weights: Weights, name: str, stride: int, activation: type[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_layer(weights, f"{name}.conv_pw", f"{name}.bn1", activation),
            *_layer(weights, f"{name}.conv_dw", f"{name}.bn2", activation, stride),
            *([_Excitation(weights, f"{name}.se")] if f"{name}.se.conv_reduce.weight" in weights else []),
            *_layer(weights, f"{name}.conv_pwl", f"{name}.bn3", nn.Identity),
        )

    def forward(self, maps: Tensor) -> Tensor:
        changed: Tensor = self.layers(maps)
        return changed.add_(maps) if changed.shape == maps.shape else changed


class _Excitation(nn.Module):
    def __init__(self, weights: Weights, name: str) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            _dense(weights, f"{name}.conv_reduce"), nn.ReLU(), _dense(weights, f"{name}.conv_expand"), nn.Hardsigmoid()
        )

    def forward(self, maps: Tensor) -> Tensor:
        return maps.mul_(self.gate(maps.mean((2, 3)))[..., None, None])


class _NormAndActivation(nn.BatchNorm2d):
    """Under the name that timm's has, by which `folding` knows it."""

    act: nn.Module

    def forward(self, input: Tensor) -> Tensor:
        return self.act(super().forward(input))  # type: ignore[no-any-return]


def _layer(weights: Weights, conv: str, norm: str, activation: type[nn.Module], stride: int = 1) -> list[nn.Module]:
    kernel = weights[f"{conv}.weight"]
    outputs, inputs, side, _ = kernel.shape
    groups = outputs if conv.endswith("_dw") else 1
    convolution = nn.Conv2d(inputs * groups, outputs, side, stride, side // 2, groups=groups, bias=False)
    convolution.load_state_dict({"weight": kernel})
    normalisation = _NormAndActivation(outputs)
    normalisation.load_state_dict({key: weights[f"{norm}.{key}"] for key in normalisation.state_dict()})
    normalisation.act = activation()
    return [convolution, normalisation]


def _dense(weights: Weights, name: str) -> nn.Linear:
    matrix = weights[f"{name}.weight"].flatten(1)
    layer = nn.Linear(matrix.shape[1], len(matrix))
    layer.load_state_dict({"weight": matrix, "bias": weights[f"{name}.bias"]})
    return layer
