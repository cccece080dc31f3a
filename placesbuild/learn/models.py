"""Loading a MODEL argument."""

from dataclasses import dataclass

import torch

from placesbuild.errors import PlacesbuildError
from placesbuild.learn.preprocessing import Preprocessing

# Vision transformers that were trained larger work well at this size, for a fifth of the arithmetic.
_LARGEST_TRANSFORMER_INPUT = 224


@dataclass(frozen=True)
class Model:
    name: str
    network: torch.nn.Module
    """With timm's `forward_features` and `forward_head`."""
    preprocessing: Preprocessing
    classes: tuple[str, ...] = ()
    """Empty where they are not known."""


class Normalise(torch.nn.Module):
    """From pixels of 0 to 255 to what the network was trained on."""

    scale: torch.Tensor
    shift: torch.Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        mean, std = (torch.tensor(values).view(1, -1, 1, 1) for values in (preprocessing.mean, preprocessing.std))
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return torch.addcmul(self.shift, pixels, self.scale)


class LastHiddenLayer(torch.nn.Module):
    """From pixels to what the model's classifier sees."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.normalise = Normalise(model.preprocessing)
        self.network = model.network

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        maps = self.network.forward_features(self.normalise(pixels))  # type: ignore[operator]
        return self.network.forward_head(maps, pre_logits=True)  # type: ignore[operator,no-any-return]


def load_model(name: str) -> Model:
    import timm

    if not timm.is_model(name):
        raise PlacesbuildError(f"'{name}' is not a timm model, a run folder or a weights file.")
    try:
        size = timm.get_pretrained_cfg(name).input_size[-1]
        smaller = name.startswith("vit_") and size > _LARGEST_TRANSFORMER_INPUT
        size = _LARGEST_TRANSFORMER_INPUT if smaller else size
        network = timm.create_model(name, pretrained=True, **({"img_size": size} if smaller else {}))
    except Exception as error:
        raise PlacesbuildError(f"The weights of {name} cannot be loaded: {error}") from error
    known = network.pretrained_cfg
    return Model(name, network.eval(), Preprocessing(size, known["crop_pct"], False, known["mean"], known["std"]))
