"""PyTorch checkpoints in the layout in which the Places authors published their networks."""

import re
from pathlib import Path

import torch
from torch import Tensor

from placesbuild.errors import PlacesbuildError
from placesbuild.learn.networks import WIDE_RESNET

# By the blocks in the third stage, and whether they have three convolutions.
_RESNETS = {
    (2, False): "resnet18",
    (6, False): "resnet34",
    (6, True): "resnet50",
    (23, True): "resnet101",
    (36, True): "resnet152",
}
_DENSENETS = {1024: "densenet121", 2208: "densenet161", 1664: "densenet169", 1920: "densenet201"}
# DenseNet's layers were called `norm.1` before torch forbade dots in names.
_DOTTED = re.compile(r"(denselayer\d+\.(?:norm|conv))\.([12])\.")


def read_checkpoint(file: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors, and the architecture that the file claims. No code in the file is run."""
    try:
        content = torch.load(file, map_location="cpu", weights_only=True)
        state = content.get("state_dict", content)
        return {str(key): tensor.detach() for key, tensor in state.items()}, str(content.get("arch", ""))
    except (OSError, MemoryError):
        raise
    except Exception:  # The unpickler raises many kinds of error on other files.
        raise PlacesbuildError(
            f"{file} is not a file of weights alone: it is damaged, of another kind, or holds Python objects, "
            "which are never run."
        ) from None


def recognise(file: Path, state: dict[str, Tensor], claimed: str) -> tuple[str, int, dict[str, Tensor]]:
    """The network's name, its number of classes, and the tensors under today's names."""
    state = {_DOTTED.sub(r"\1\2.", key.replace("module.", "")): tensor for key, tensor in state.items()}
    name, head = None, ""
    if "classifier.6.weight" in state and "features.10.weight" in state:
        name, head = "alexnet", "classifier.6.weight"
    elif "classifier.weight" in state and "features.norm5.weight" in state:
        name, head = _DENSENETS.get(state["classifier.weight"].shape[1]), "classifier.weight"
    elif "fc.weight" in state:
        blocks = {key.split(".")[1] for key in state if key.startswith("layer3.")}
        name, head = _RESNETS.get((len(blocks), "layer1.0.conv3.weight" in state)), "fc.weight"
        # Its tensors have the names and shapes of ResNet-18's.
        if name == "resnet18" and "wideresnet" in f"{claimed} {file.name}".lower():
            name = WIDE_RESNET
    if name is None:
        raise PlacesbuildError(f"{file} holds neither a run's weights nor an AlexNet, a ResNet or a DenseNet.")
    return name, state[head].shape[0], state
