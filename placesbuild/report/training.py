"""The report of a training run."""

from pathlib import Path

import matplotlib.figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from placesbuild.learn.runs import Epoch
from placesbuild.report.page import Block, Section, Table, Text, save_figure
from placesbuild.study.train import Training

_HEADER = ("Epoch", "Learning rate", "Training loss", "Training top-1", "Validation loss", "Validation top-1")


def summary(result: Training) -> list[str]:
    """Sentences for the terminal and the page."""
    lines = [
        f"Trained {result.recipe.model} on {result.train_images:,} images of {len(result.classes):,} classes "
        f"from {', '.join(result.datasets)}."
    ]
    kept = f"Kept epoch {result.best_epoch} of {len(result.history)}"
    if result.val_top1:
        lines.append(f"{kept}: top-1 {result.val_top1.percent()} on the {result.val_images:,} validation images.")
    else:
        lines.append(f"{kept}, since there were no validation images.")
    if result.held_out_images:
        lines.append(f"Another {result.held_out_images:,} images are held out for `evaluate`.")
    return lines


def sections(result: Training, out: Path) -> list[Section]:
    """Writes `curves.png` and `curves.pdf`."""
    caption = "Training figures are on augmented images, during the epoch. The dotted line marks the kept epoch."
    blocks: list[Block] = [
        Text(" ".join(summary(result)), prominent=True),
        save_figure(_curves(result), out / "curves", caption),
        Table(_HEADER, [_row(epoch) for epoch in result.history]),
    ]
    return [Section("Training", blocks)]


def _row(epoch: Epoch) -> list[object]:
    validation = ["", ""] if epoch.val_top1 is None else [f"{epoch.val_loss:.3f}", f"{epoch.val_top1:.1%}"]
    return [
        epoch.epoch,
        f"{epoch.learning_rate:.2g}",
        f"{epoch.train_loss:.3f}",
        f"{epoch.train_top1:.1%}",
        *validation,
    ]


def _curves(result: Training) -> matplotlib.figure.Figure:
    figure = matplotlib.figure.Figure(figsize=(9, 3.4), layout="constrained")
    epochs = [epoch.epoch for epoch in result.history]
    splits = {"train": "training"} | ({"val": "validation"} if result.val_top1 else {})
    panels = figure.subplots(1, 2)
    for axes, measure, title in zip(panels, ("loss", "top1"), ("Loss", "Top-1 accuracy"), strict=True):
        for split, name in splits.items():
            axes.plot(epochs, [getattr(epoch, f"{split}_{measure}") for epoch in result.history], ".-", label=name)
        axes.axvline(result.best_epoch, color="grey", linestyle=":")
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False)
    panels[1].yaxis.set_major_formatter(PercentFormatter(1))
    return figure
