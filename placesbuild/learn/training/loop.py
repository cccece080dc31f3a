"""The training loop."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from placesbuild.errors import PlacesbuildError
from placesbuild.learn.models import Model
from placesbuild.learn.recipes import Recipe
from placesbuild.learn.runs import Epoch, best_epoch
from placesbuild.learn.training.advice import advising, check_cpu_memory, check_finite
from placesbuild.learn.training.batches import Speed, TrainingBatches, ValidationBatches
from placesbuild.learn.training.checkpoint import Checkpoint
from placesbuild.learn.training.learner import Learner, rate_factor
from placesbuild.learn.training.partition import Labelled
from placesbuild.learn.training.ranks import Ranks
from placesbuild.progress import progress

SECONDS_BETWEEN_CHECKPOINTS = 120.0
# Reading the loss makes the host wait for a GPU, so it is done only now and then.
_GPU_STEPS_BETWEEN_LOOKS = 100


def run_loop(
    model: Model,
    train: Labelled,
    val: Labelled,
    recipe: Recipe,
    seed: int,
    ranks: Ranks,
    speed: Speed,
    state: Checkpoint,
    save: Callable[[Checkpoint], None] | None = None,
) -> Checkpoint:
    """Train from `state` to the last epoch, and leave the model on the CPU with its best weights."""
    with advising(recipe), _tuned_convolutions():
        if ranks.device.type == "cpu":
            check_cpu_memory(model, min(recipe.batch_size, len(train.photos)) // ranks.count)
        batches = TrainingBatches(train, model.preprocessing, recipe, seed, ranks, speed)
        validation = ValidationBatches(val, model.preprocessing, batches.rank_size, ranks, speed)
        learner = Learner(model, recipe, train.labels, ranks, bf16=batches.bf16, compiled=batches.compiled)
        if state.step:
            _check_batch_size(state, batches.size)
            learner.restore(state.weights, state.moments)
        state = Checkpoint(state.step, batches.size, state.history, state.sums, best=state.best)
        look_every = 1 if ranks.device.type == "cpu" else _GPU_STEPS_BETWEEN_LOOKS
        unread = torch.zeros(2, device=ranks.device)
        saved_at = time.monotonic()

        with progress("Training", (batches.steps - state.step) * batches.size) as bar:
            bar.disable = bar.disable or not ranks.leads
            for images, labels in batches.from_step(state.step):
                factor = rate_factor(recipe, state.step, batches.steps)
                _seed_dropout(seed, state.step, ranks)
                unread += learner.step(images, labels, factor)
                state.step += 1
                bar.update(batches.size)
                epoch, within = divmod(state.step, batches.steps_per_epoch)
                if within % look_every:
                    continue

                state.sums = [a + b / ranks.count for a, b in zip(state.sums, ranks.total(unread), strict=True)]
                unread.zero_()
                check_finite(state.sums[0], state.step, recipe)
                if within == 0:
                    loss, top1 = (total / batches.steps_per_epoch for total in state.sums)
                    val_loss, val_top1 = learner.validate(validation) if val.photos else (None, None)
                    check_finite(val_loss or 0, state.step, recipe)
                    state.history.append(Epoch(epoch, recipe.learning_rate * factor, loss, top1, val_loss, val_top1))
                    state.sums = [0.0, 0.0]
                    if best_epoch(state.history).epoch == epoch:
                        state.best = learner.weights()
                    validated = "" if val_top1 is None else f", val {val_top1:.1%}"
                    bar.set_postfix_str(f"epoch {epoch}/{batches.epochs}, loss {loss:.3f}{validated}", refresh=False)
                if save and (within == 0 or time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS):
                    weights = learner.weights()
                    check_finite(sum(float(tensor.sum()) for tensor in weights.values()), state.step, recipe)
                    save(replace(state, weights=weights, moments=learner.moments()))
                    saved_at = time.monotonic()

    model.network.cpu().eval().load_state_dict(state.best)
    return state


def _seed_dropout(seed: int, step: int, ranks: Ranks) -> None:
    """Seeding each step leaves no generator state to save. The CPU's generator reads only 32 bits."""
    value = (seed * 2_654_435_761 + step * ranks.count + ranks.rank + 1) % 2**32
    if ranks.device.type == "cuda":
        torch.cuda.manual_seed(value)
    else:
        torch.default_generator.manual_seed(value)


def _check_batch_size(state: Checkpoint, size: int) -> None:
    if state.batch_size != size:
        raise PlacesbuildError(
            f"The run began with batches of {state.batch_size}, and this number of ranks makes them {size}; "
            "go on with as many ranks as before."
        )


@contextmanager
def _tuned_convolutions() -> Iterator[None]:
    """Every batch has one shape, so it pays to let cuDNN try its algorithms."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
