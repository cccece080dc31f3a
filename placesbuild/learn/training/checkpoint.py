"""Where a run stands, in one file that is replaced whole."""

from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from placesbuild.learn.models import read_tensors, write_tensors
from placesbuild.learn.runs import Epoch

_PARTS = ("weights", "moments", "best")


@dataclass
class Checkpoint:
    step: int = 0
    """The steps done."""
    batch_size: int = 0
    history: list[Epoch] = field(default_factory=list)
    sums: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """Of the loss and the accuracy over the steps of the present epoch."""
    weights: dict[str, Tensor] = field(default_factory=dict)
    moments: dict[str, Tensor] = field(default_factory=dict)
    best: dict[str, Tensor] = field(default_factory=dict)


def write_checkpoint(file: Path, checkpoint: Checkpoint) -> None:
    tensors = {f"{part}/{key}": tensor for part in _PARTS for key, tensor in getattr(checkpoint, part).items()}
    write_tensors(file, tensors, {key: value for key, value in vars(checkpoint).items() if key not in _PARTS})


def read_checkpoint(file: Path) -> Checkpoint:
    tensors, values = read_tensors(file)
    history = [Epoch(**epoch) for epoch in values["history"]]
    checkpoint = Checkpoint(values["step"], values["batch_size"], history, values["sums"])
    for name, tensor in tensors.items():
        part, key = name.split("/", 1)
        getattr(checkpoint, part)[key] = tensor
    return checkpoint
