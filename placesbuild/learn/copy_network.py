"""The first two thirds of MobileNetV3, made blind to tone and to quarter turns."""

from typing import Any

import torch


class CopyNetwork(torch.nn.Module):
    """A middle layer tells one photograph from a similar scene better than the last, and costs less."""

    def __init__(self, mobilenet: Any) -> None:
        super().__init__()
        stem, cut = mobilenet.conv_stem, mobilenet.blocks[4][0]
        stem.weight, stem.in_channels = torch.nn.Parameter(stem.weight.sum(1, keepdim=True)), 1
        self.layers = torch.nn.Sequential(stem, mobilenet.bn1, *mobilenet.blocks[:4], cut.conv_pw, cut.bn1)

    def forward(self, grey: torch.Tensor) -> torch.Tensor:
        spread, mean = torch.std_mean(grey, (2, 3), keepdim=True)
        grey = (grey - mean) / (spread + 8)
        turns = torch.cat([torch.rot90(grey, turn, (2, 3)).permute(0, 2, 3, 1) for turn in range(4)])
        maps: torch.Tensor = self.layers(turns.permute(0, 3, 1, 2))
        # The middle counts most, since crops keep it.
        side = maps.shape[2]
        window = torch.sin(torch.pi * (torch.arange(side, device=maps.device) + 0.5) / side).sqrt()
        pooled: torch.Tensor = (maps.float() * window[:, None] * window).mean((2, 3))
        return pooled.view(4, -1, pooled.shape[1]).mean(0)
