"""A network with its optimiser: one step, one validation, and the state that a resumed run needs."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from placesbuild.learn.models import Model
from placesbuild.learn.recipes import Recipe
from placesbuild.learn.training.ranks import Ranks
from placesbuild.learn.training.start import head_parameters


def rate_factor(recipe: Recipe, step: int, steps: int) -> float:
    """The share of the recipe's learning rate that a step gets."""
    rising = round(recipe.warmup * steps)
    if step < rising:
        return (step + 1) / (rising + 1)
    if recipe.schedule == "cosine":
        return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
    return 0.1 ** (3 * step // steps) if recipe.schedule == "thirds" else 1.0


class Learner:
    def __init__(
        self, model: Model, recipe: Recipe, labels: Iterable[int], ranks: Ranks, *, bf16: bool, compiled: bool
    ) -> None:
        self.network: nn.Module = model.network.to(ranks.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._recipe, self._ranks, self._bf16 = recipe, ranks, bf16
        self._optimiser = _optimiser(self.network, recipe)
        self._rates = [group["lr"] for group in self._optimiser.param_groups]
        counts = np.bincount(np.asarray(labels), minlength=len(model.classes)).clip(1)
        weights = counts.mean() / counts if recipe.balance else np.ones(len(counts))
        self._class_weights = torch.tensor(weights, dtype=torch.float32, device=ranks.device)
        self._forward = self.network
        if ranks.count > 1:
            self._forward = nn.parallel.DistributedDataParallel(self.network, gradient_as_bucket_view=True)
        self._scores = torch.compile(self._score, dynamic=False) if compiled else self._score
        self._training_mode()

    def step(self, images: Tensor, labels: Tensor, factor: float) -> Tensor:
        """Learn from a batch. Its loss and accuracy stay on the device, so that the host need not wait."""
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * factor
        loss, accuracy = self._scores(images, labels)
        loss.backward()
        self._optimiser.step()
        self._optimiser.zero_grad()
        return torch.stack([loss.detach(), accuracy])

    def validate(self, batches: Iterable[tuple[Tensor, Tensor]]) -> tuple[float, float]:
        """The loss and top-1 accuracy over all ranks' batches."""
        self._ranks.share_buffers(self.network)
        self.network.eval()
        sums = torch.zeros(3, device=self._ranks.device)
        with torch.no_grad(), self._precision():
            for images, labels in batches:
                logits = self.network(images).float()
                sums[0] += cross_entropy(logits, labels, reduction="sum")
                sums[1] += (logits.argmax(1) == labels).sum()
                sums[2] += len(labels)
        self._training_mode()
        loss, right, count = self._ranks.total(sums)
        return loss / count, right / count

    def weights(self) -> dict[str, Tensor]:
        return {key: tensor.to("cpu", copy=True) for key, tensor in self.network.state_dict().items()}

    def moments(self) -> dict[str, Tensor]:
        """The optimiser's state."""
        state = self._optimiser.state_dict()["state"]
        return {f"{number}.{key}": value for number, values in state.items() for key, value in values.items()}

    def restore(self, weights: Mapping[str, Tensor], moments: Mapping[str, Tensor]) -> None:
        self.network.load_state_dict(weights)
        parameters = [parameter for group in self._optimiser.param_groups for parameter in group["params"]]
        state: dict[int, dict[str, Tensor]] = {}
        for name, value in moments.items():
            number, key = name.split(".")
            # Fused optimisers walk the memory of a parameter and of its state in step, so layouts must match.
            laid_out = value if key == "step" else torch.empty_like(parameters[int(number)]).copy_(value)
            state.setdefault(int(number), {})[key] = laid_out
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": state})

    def _score(self, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        with self._precision():
            logits = self._forward(images).float()
        losses = cross_entropy(logits, labels, reduction="none", label_smoothing=self._recipe.label_smoothing)
        return (losses * self._class_weights[labels]).mean(), (logits.argmax(1) == labels).float().mean()

    def _precision(self) -> torch.autocast:
        return torch.autocast(self._ranks.device.type, torch.bfloat16, enabled=self._bf16)

    def _training_mode(self) -> None:
        """Frozen layers keep their batch statistics too."""
        self.network.train()
        for layer in self.network.modules():
            parameters = list(layer.parameters())
            if parameters and not any(parameter.requires_grad for parameter in parameters):
                layer.eval()


def _optimiser(network: nn.Module, recipe: Recipe) -> torch.optim.Optimizer:
    head = set(head_parameters(network))
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for parameter in network.parameters():
        if parameter.requires_grad:
            rate = (recipe.head_learning_rate if parameter in head else None) or recipe.learning_rate
            # Biases and the scales of normalisation layers do not decay.
            groups.setdefault((rate, recipe.weight_decay if parameter.ndim > 1 else 0.0), []).append(parameter)
    settings: Any = [{"params": some, "lr": rate, "weight_decay": decay} for (rate, decay), some in groups.items()]
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(settings, momentum=recipe.momentum, fused=True)
    if recipe.optimiser == "adamw":
        return torch.optim.AdamW(settings, betas=(recipe.momentum, 0.999), fused=True)
    return torch.optim.RMSprop(settings, alpha=recipe.momentum, eps=1e-7)
