"""Doing once, before inference, what a convolutional network would otherwise do for every batch."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

_TOLERANCE = 1e-3  # of the length of the output
_FUSED: dict[type, str] = {nn.ReLU: "relu", nn.Hardswish: "hardswish"}


def streamlined(network: nn.Module, example: Tensor, batch: int, pack: bool) -> nn.Module:
    """A copy with batch norm folded into the convolutions and, with `pack`, their weights in oneDNN's order.

    Any module may come here, and one may use a convolution's raw output too. So the copy is tried on
    `example`, and the network itself is returned unless the two agree.
    """
    if not any(isinstance(layer, nn.BatchNorm2d) for layer in network.modules()):
        return network
    fast = copy.deepcopy(network)
    with torch.no_grad():
        expected, shapes, pairs = _trace(fast, example)
        names: dict[Any, str] = {layer: name for name, layer in fast.named_modules()}
        for norm, conv in pairs.items():
            conv.weight, conv.bias = fuse_conv_bn_weights(
                conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
            # timm's batch norm carries its activation.
            fast.set_submodule(names[norm], getattr(norm, "act", nn.Identity()))
        if pack and torch.backends.mkldnn.is_available():
            norms = {conv: norm for norm, conv in pairs.items()}
            for conv, shape in shapes.items():
                if type(conv) is nn.Conv2d and conv.padding_mode == "zeros" and not isinstance(conv.padding, str):
                    norm = norms.get(conv)
                    activation = _FUSED.get(type(getattr(norm, "act", None)), "none")
                    fast.set_submodule(names[conv], _PackedConvolution(conv, [batch, *shape[1:]], activation))
                    if activation != "none":
                        fast.set_submodule(names[norm], nn.Identity())
        agrees = (fast(example) - expected).norm() <= _TOLERANCE * expected.norm()
    return fast if agrees else network


def _trace(network: nn.Module, example: Tensor) -> tuple[Tensor, dict[Any, torch.Size], dict[Any, Any]]:
    """The output, each convolution's input shape, and the convolution that feeds each batch norm directly."""
    shapes: dict[Any, torch.Size] = {}
    outputs: dict[nn.Module, Tensor] = {}
    pairs: dict[Any, Any] = {}

    def watch(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            shapes[layer], outputs[layer] = inputs[0].shape, output
        elif layer.running_mean is not None:
            pairs.update((layer, conv) for conv, made in outputs.items() if made is inputs[0])

    watched = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d))
    hooks = [layer.register_forward_hook(watch) for layer in watched]
    output = network(example)
    for hook in hooks:
        hook.remove()
    # A layer with another's hook on it is being listened to, and has to stay as it is.
    shapes = {conv: shape for conv, shape in shapes.items() if not conv._forward_hooks}
    return output, shapes, {norm: conv for norm, conv in pairs.items() if conv in shapes and not norm._forward_hooks}


class _PackedConvolution(nn.Module):
    """Torch reorders a convolution's weights at every call. These are the operators that its compiler uses instead."""

    def __init__(self, conv: nn.Conv2d, input_shape: list[int], activation: str) -> None:
        super().__init__()
        self._geometry = (conv.padding, conv.stride, conv.dilation, conv.groups)
        self._weight = torch.ops.mkldnn._reorder_convolution_weight(conv.weight.detach(), *self._geometry, input_shape)
        self._bias, self._activation = conv.bias, activation

    def forward(self, maps: Tensor) -> Any:
        maps = maps.contiguous(memory_format=torch.channels_last)
        return torch.ops.mkldnn._convolution_pointwise(
            maps, self._weight, self._bias, *self._geometry, self._activation, [], ""
        )
