"""Networks by name: our own few, and all of timm's."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from placesbuild.errors import PlacesbuildError, UsageError

WIDE_RESNET = "wideresnet18"
"""The Places authors' ResNet-18 without its first pooling, which doubles the side of its maps."""
CAFFENET = "caffenet"


class Stack(nn.Module):
    """Convolutions and then dense layers, under torchvision's names and with timm's methods."""

    def __init__(self, features: list[nn.Module], classifier: list[nn.Module]) -> None:
        super().__init__()
        self.features = nn.Sequential(*features)
        self.classifier = nn.Sequential(*classifier)

    def forward_features(self, images: Tensor) -> Tensor:
        return self.features(images)  # type: ignore[no-any-return]

    def forward_head(self, maps: Tensor, pre_logits: bool = False) -> Tensor:
        values = maps.flatten(1)
        for layer in list(self.classifier)[: -1 if pre_logits else None]:
            values = layer(values)
        return values

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(images))

    def get_classifier(self) -> nn.Module:
        return self.classifier[-1]

    def reset_classifier(self, num_classes: int) -> None:
        self.classifier[-1] = nn.Linear(self.classifier[-1].in_features, num_classes)  # type: ignore[arg-type]


class _ResponseNorm(nn.Module):
    """AlexNet's normalisation over five neighbouring channels. Torch's own leaves the channels-last layout."""

    def forward(self, maps: Tensor) -> Tensor:
        channels = maps.shape[1]
        squares = nn.functional.pad(maps.square(), (0, 0, 0, 0, 2, 2))
        total = squares[:, :channels]
        for start in range(1, 5):
            total = total + squares[:, start : start + channels]
        return maps * (1 + 1e-4 / 5 * total).pow(-0.75).to(maps.dtype)


def _conv(inputs: int, outputs: int, kernel: int, **options: Any) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, **options), nn.ReLU(inplace=True)]


def _dense(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]


def _width(features: list[nn.Module], channels: int, size: int) -> int:
    with torch.no_grad():
        return int(nn.Sequential(*features).eval()(torch.zeros(1, channels, size, size)).numel())


def _weighted(network: nn.Module) -> list[Any]:
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]


def _he_initialised(network: Stack) -> Stack:
    for layer in _weighted(network)[:-1]:
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        nn.init.zeros_(layer.bias)
    nn.init.normal_(_weighted(network)[-1].weight, std=0.01)
    return network


def _caffenet(channels: int, size: int, classes: int) -> Stack:
    """Caffe's reference AlexNet with its initial weights, which expect pixels that are centred but not scaled."""
    features = [
        *_conv(channels, 96, 11, stride=4), nn.MaxPool2d(3, 2), _ResponseNorm(),
        *_conv(96, 256, 5, padding=2, groups=2), nn.MaxPool2d(3, 2), _ResponseNorm(),
        *_conv(256, 384, 3, padding=1),
        *_conv(384, 384, 3, padding=1, groups=2),
        *_conv(384, 256, 3, padding=1, groups=2), nn.MaxPool2d(3, 2),
    ]  # fmt: skip
    hidden = [*_dense(_width(features, channels, size), 4096), nn.Dropout(), *_dense(4096, 4096), nn.Dropout()]
    network = Stack(features, [*hidden, nn.Linear(4096, classes)])
    spreads, biases = (0.01, 0.01, 0.01, 0.01, 0.01, 0.005, 0.005, 0.01), (0, 1, 0, 1, 1, 1, 1, 0)
    for layer, spread, bias in zip(_weighted(network), spreads, biases, strict=True):
        nn.init.normal_(layer.weight, std=spread)
        nn.init.constant_(layer.bias, bias)
    return network


def _alexnet(channels: int, size: int, classes: int) -> Stack:
    """Torchvision's narrower, single-tower variant, in which the PyTorch Places365 weights were published."""
    features = [
        *_conv(channels, 64, 11, stride=4, padding=2), nn.MaxPool2d(3, 2),
        *_conv(64, 192, 5, padding=2), nn.MaxPool2d(3, 2),
        *_conv(192, 384, 3, padding=1),
        *_conv(384, 256, 3, padding=1),
        *_conv(256, 256, 3, padding=1), nn.MaxPool2d(3, 2),
    ]  # fmt: skip
    hidden = [nn.Dropout(), *_dense(_width(features, channels, size), 4096), nn.Dropout(), *_dense(4096, 4096)]
    return Stack(features, [*hidden, nn.Linear(4096, classes)])


def _small_cnn(channels: int, size: int, classes: int) -> Stack:
    features = [*_conv(channels, 32, 3), nn.MaxPool2d(2), *_conv(32, 64, 3), nn.MaxPool2d(2), *_conv(64, 64, 3)]
    return _he_initialised(Stack(features, [*_dense(_width(features, channels, size), 64), nn.Linear(64, classes)]))


def _block_cnn(channels: int, size: int, classes: int) -> Stack:
    features: list[nn.Module] = []
    blocks = [(0, channels, 0.0), (64, 110, 0.15), (84, 84, 0.2), (64, 64, 0.2), (32, 32, 0.2)]
    for (_, inputs, _), (middle, outputs, dropout) in pairwise(blocks):
        features += [*_conv(inputs, middle, 3, padding=1), *_conv(middle, outputs, 3, padding=1)]
        features += [nn.MaxPool2d(2), nn.Dropout(dropout)]
    hidden = _dense(_width(features, channels, size), 1024)
    return _he_initialised(Stack(features, [*hidden, nn.Linear(1024, classes)]))


def _mlp(channels: int, size: int, classes: int) -> Stack:
    return Stack([], [*_dense(channels * size * size, 128), nn.Linear(128, classes)])


OWN: dict[str, tuple[Callable[[int, int, int], Stack], int]] = {
    CAFFENET: (_caffenet, 227),
    "alexnet": (_alexnet, 224),
    "small-cnn": (_small_cnn, 28),
    "block-cnn": (_block_cnn, 64),
    "mlp": (_mlp, 32),
}
"""Each with its usual input size."""

# Vision transformers that were trained larger work well at this size, for a fifth of the arithmetic.
_LARGEST_TRANSFORMER_INPUT = 224


def is_network(name: str) -> bool:
    if name in OWN:
        return True
    import timm

    return bool(timm.is_model(_timm_name(name)))


def usual_size(name: str) -> int:
    if name in OWN:
        return OWN[name][1]
    size = int(_timm_defaults(name).input_size[-1])
    return min(size, _LARGEST_TRANSFORMER_INPUT) if name.startswith("vit_") else size


def build_network(name: str, size: int, channels: int, classes: int | None, pretrained: bool = False) -> Any:
    """A module with timm's methods. Without `classes`, a timm network keeps the classifier that it has."""
    if name in OWN:
        if pretrained or classes is None:
            raise PlacesbuildError(f"{name} has no pretrained weights; train it with a recipe that starts afresh.")
        try:
            return OWN[name][0](channels, size, classes)
        except RuntimeError as error:
            if "size" not in str(error):
                raise
            raise UsageError(f"{name} needs images larger than {size} pixels; raise --size.") from None
    import timm

    options: dict[str, int] = {"in_chans": channels} | ({} if classes is None else {"num_classes": classes})
    if _timm_defaults(name).fixed_input_size and size != _timm_defaults(name).input_size[-1]:
        options["img_size"] = size
    try:
        network = timm.create_model(_timm_name(name), pretrained=pretrained, **options)
    except Exception as error:
        subject = f"The weights of {name} cannot be loaded" if pretrained else f"{name} cannot be built"
        raise PlacesbuildError(f"{subject}: {' '.join(str(error).split())}") from error
    if name == WIDE_RESNET:
        network.maxpool = nn.Identity()
    return network


def _timm_name(name: str) -> str:
    return "resnet18" if name == WIDE_RESNET else name


def _timm_defaults(name: str) -> Any:
    import timm

    if not is_network(name):
        raise PlacesbuildError(f"'{name}' is not a timm model, a run folder or a weights file.")
    try:
        return timm.get_pretrained_cfg(_timm_name(name)) or timm.models.PretrainedCfg()
    except RuntimeError:
        known = ", ".join(timm.list_pretrained(f"{name.split('.')[0]}.*")) or "none"
        raise PlacesbuildError(f"timm has no weights called {name}; for that network it has {known}.") from None
