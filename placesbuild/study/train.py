"""`train`: from datasets to a run folder."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from placesbuild.curate.grouping import group_copies
from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.estimates import Estimate, proportion
from placesbuild.files import NOT_IN_JSON, plain
from placesbuild.formats.matching import load_map
from placesbuild.formats.readers import open_datasets
from placesbuild.learn import runs
from placesbuild.learn.defaults import DEFAULT_RECIPE, HELD_OUT
from placesbuild.learn.model_identity import model_identity, run_folder
from placesbuild.learn.models import save_weights
from placesbuild.learn.recipes import Recipe, load_recipe
from placesbuild.learn.runs import Epoch, RunRecord
from placesbuild.learn.training.batches import Speed
from placesbuild.learn.training.checkpoint import Checkpoint, read_checkpoint, write_checkpoint
from placesbuild.learn.training.loop import run_loop
from placesbuild.learn.training.partition import Partition, partition
from placesbuild.learn.training.ranks import Ranks, join_ranks
from placesbuild.learn.training.start import starting_model
from placesbuild.study.seen import write_seen

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Training:
    run: Path
    datasets: list[str]
    recipe: Recipe
    seed: int
    classes: list[str]
    train_images: int
    val_images: int
    held_out_images: int
    """Carved out of datasets without splits, for `evaluate`."""
    unreadable: int
    best_epoch: int
    val_top1: Estimate | None
    """Of the kept epoch. These images chose it, so the figure is a little high."""
    history: list[Epoch]
    first_rank: bool = field(metadata=NOT_IN_JSON)
    """False in the other processes of a torchrun job, which should not report."""


def train(
    datasets: Sequence[Path | str] | Path | str,
    out: Path | str,
    *,
    recipe: Recipe | Path | str = DEFAULT_RECIPE,
    epochs: int | None = None,
    seed: int = 0,
    model: str | None = None,
    size: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    category_map: Path | str | None = None,
    val: float | None = None,
    test: float = HELD_OUT,
    hash_only: bool = False,
    overwrite: bool = False,
    resident: bool | None = None,
    compile: bool | None = None,
) -> Training:
    """Train one network on the union of the datasets' classes. The same call goes on with a stopped run.

    `val` is the share carved out for validation even where a dataset has its own; `test` is the share held out
    of a dataset without splits. Carving keeps the copies of a photograph together.
    With `overwrite`, a run with other data or settings in `out` is replaced.
    """
    out = Path(out)
    recipe = load_recipe(
        recipe, model=model, size=size, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate
    )
    if not (0 <= (val or 0) <= 0.5 and 0 <= test <= 0.5):
        raise UsageError("--val and --test are shares from 0 to 0.5.")
    if not 0 <= seed < 2**63:
        raise UsageError("The seed must be from 0 to 2^63 - 1.")
    # Without `pretrained`, the model is a network's name, even if a folder has that name too.
    parent = run_folder(recipe.model) if recipe.pretrained else None
    if parent and parent.resolve() == out.resolve():
        raise UsageError("A run cannot replace the one that it starts from; name another folder for --out.")
    opened = open_datasets(datasets)
    for dataset in opened:
        if dataset.format == "imagefolder" and out.resolve().is_relative_to(dataset.path):
            raise UsageError(f"The run would become part of the dataset {dataset.path}; name an --out outside it.")
    names = load_map(category_map)
    runs.check_writable(out)
    if not runs.is_run(out):
        # A model that cannot be had is reported before the images are read.
        starting_model(recipe, ("a", "b"), seed)

    data = partition(opened, names, val, test, seed, partial(group_copies, hash_only=hash_only))
    if not data.val.photos:
        log.warning("There are no validation images, so the last epoch is kept.")
    settings = plain(recipe) | {"seed": seed} | ({"model": model_identity(recipe.model)} if recipe.pretrained else {})
    wanted = RunRecord(settings, data.digest(), data.classes, data.aliases, [])
    with join_ranks() as ranks, runs.claim(out, wanted, overwrite) if ranks.leads else nullcontext(wanted) as held:
        record = ranks.leaders(held)
        if record.data != wanted.data:
            raise PlacesbuildError(f"Rank {ranks.rank} reads other images or labels than the first rank does.")
        if ranks.leads:
            write_seen(out, {"train": data.train.photos, "val": data.val.photos}, parent)
        if not record.finished:
            record = _finish(out, record, data, recipe, seed, ranks, Speed(resident, compile))
        if ranks.leads:
            (out / runs.CHECKPOINT).unlink(missing_ok=True)

    best, validated = runs.best_epoch(record.history), len(data.val.photos)
    return Training(
        run=out,
        datasets=[dataset.name for dataset in opened],
        recipe=recipe,
        seed=seed,
        classes=data.classes,
        train_images=len(data.train.photos),
        val_images=validated,
        held_out_images=data.held_out,
        unreadable=data.unreadable,
        best_epoch=best.epoch,
        val_top1=None if best.val_top1 is None else proportion(round(best.val_top1 * validated), validated),
        history=record.history,
        first_rank=ranks.leads,
    )


def _finish(
    out: Path, record: RunRecord, data: Partition, recipe: Recipe, seed: int, ranks: Ranks, speed: Speed
) -> RunRecord:
    """Train from where the run stands to its end."""
    model = starting_model(recipe, data.classes, seed)
    file = out / runs.CHECKPOINT
    state = ranks.leaders(read_checkpoint(file) if ranks.leads and file.exists() else Checkpoint())
    if state.step and ranks.leads:
        log.info("Going on from step %d, in epoch %d.", state.step, len(state.history) + 1)
    saved_best = 0

    def publish(state: Checkpoint, finished: bool) -> None:
        nonlocal saved_best
        if state.history and runs.best_epoch(state.history).epoch != saved_best:
            save_weights(out / runs.WEIGHTS, model, state.best)
            saved_best = runs.best_epoch(state.history).epoch
        runs.write_record(out, replace(record, history=state.history, finished=finished))

    def save(state: Checkpoint) -> None:
        write_checkpoint(file, state)
        publish(state, finished=False)

    state = run_loop(model, data.train, data.val, recipe, seed, ranks, speed, state, save if ranks.leads else None)
    if ranks.leads:
        publish(state, finished=True)
    return replace(record, history=state.history, finished=True)
