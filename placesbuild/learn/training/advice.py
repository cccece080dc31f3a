"""What to change when training cannot go on."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import psutil
import torch
from torch._dynamo.exc import TorchDynamoException

from placesbuild.errors import PlacesbuildError
from placesbuild.learn.models import Model
from placesbuild.learn.recipes import Recipe


def check_finite(value: float, step: int, recipe: Recipe) -> None:
    if not math.isfinite(value):
        raise PlacesbuildError(
            f"The loss stopped being finite by step {step}; start again with --overwrite and a lower rate, "
            f"such as --learning-rate {recipe.learning_rate / 10:g}, or give the recipe a longer warmup."
        )


def check_cpu_memory(model: Model, batch_size: int) -> None:
    """A GPU refuses an allocation, but a system that runs out of memory kills the process without a word."""
    look, kept = model.preprocessing, {}

    def note(tensor: torch.Tensor) -> None:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()

    with torch.autograd.graph.saved_tensors_hooks(note, lambda _: torch.empty(0)):
        model.network.eval()(torch.zeros(1, len(look.mean), look.size, look.size))
    weights = {tensor.untyped_storage().data_ptr() for tensor in model.network.state_dict().values()}
    per_image = sum(storage.nbytes() for address, storage in kept.items() if address not in weights)
    free = psutil.virtual_memory().available + psutil.swap_memory().free
    if per_image * batch_size > free:
        raise PlacesbuildError(
            f"A batch of {batch_size:,} needs at least {per_image * batch_size / 1e9:.1f} GB of memory, and "
            f"{free / 1e9:.1f} GB is free; try --batch-size {max(2, free // per_image // 2)} or a smaller --size."
        )


@contextmanager
def advising(recipe: Recipe) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only the CUDA allocator has an error class of its own for this.
        if isinstance(error, MemoryError) or any(text in str(error) for text in ("out of memory", "allocate memory")):
            raise PlacesbuildError(
                f"Training ran out of memory; try --batch-size {max(2, recipe.batch_size // 2)} or a smaller --size, "
                "or on a GPU --stream, which keeps the images out of its memory."
            ) from error
        if isinstance(error, TorchDynamoException):
            cause = str(error).strip().partition("\n")[0]
            raise PlacesbuildError(f"The network cannot be compiled here ({cause}); pass --no-compile.") from error
        raise
