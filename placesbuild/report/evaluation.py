"""The report of an evaluation."""

from pathlib import Path

import matplotlib.figure
import numpy as np
from matplotlib.ticker import PercentFormatter

from placesbuild.files import write_csv
from placesbuild.report.page import Block, Gallery, Section, Table, Text, Thumbnail, save_figure
from placesbuild.study.evaluate import Evaluation

CLASS_HEADER = ("Class", "Images", "Top-1", "Top-5")
_MOST_NAMED = 40
_MOST_COUNTED = 20
_PAIRS_LISTED = 15


def summary(result: Evaluation) -> list[str]:
    """Sentences for the terminal and the page."""
    part = "" if result.split == "all" else f" {result.split}"
    crops = "one crop" if result.crops == 1 else f"{result.crops} crops"
    lines = [
        f"{result.model} on {result.images:,}{part} images of {result.dataset}, "
        f"choosing among {result.choices:,} classes, with {crops}.",
        f"Top-1 {result.top1.percent()}, top-5 {result.top5.percent()}; "
        f"mean top-1 over classes {result.mean_class_top1:.1%}.",
    ]
    if result.left_out:
        lines.append(f"Left out: {', '.join(f'{count:,} {why}' for why, count in result.left_out.items())}.")
    return lines


def class_rows(result: Evaluation) -> list[tuple[object, ...]]:
    """The hardest class first."""
    ordered = sorted(result.by_class.items(), key=lambda item: item[1].top1.value)
    return [(name, score.images, score.top1.percent(), score.top5.percent()) for name, score in ordered]


def sections(result: Evaluation, out: Path) -> list[Section]:
    """Writes `by_class.csv`, `confusion.csv`, `predictions.csv` and the confusion matrix as a figure."""
    predicted = {name for row in result.confusion.values() for name in row}
    columns = [*result.confusion, *sorted(predicted - result.confusion.keys())]
    counts = [[row.get(name, 0) for name in columns] for row in result.confusion.values()]
    _write_tables(result, columns, counts, out)
    blocks: list[Block] = [Text(" ".join(summary(result)), prominent=True)]
    if result.caveat:
        blocks.append(Text(result.caveat))
    blocks += [
        Table(CLASS_HEADER, class_rows(result), "By class, hardest first, with 95% intervals."),
        save_figure(_matrix(list(result.confusion), counts), out / "confusion", "Where each class's images went."),
    ]
    if result.mistakes:
        pairs = [(a, b, count) for a, row in result.confusion.items() for b, count in row.items() if a != b]
        commonest = sorted(pairs, key=lambda pair: -pair[2])[:_PAIRS_LISTED]
        strips = [
            (m.label, [Thumbnail(m.photo.ref, f"taken for {m.predicted}, {m.confidence:.0%}")]) for m in result.mistakes
        ]
        blocks += [
            Table(("Label", "Taken for", "Images"), commonest, "The commonest confusions."),
            Gallery(strips, "The most confident mistakes, under their labels. Wrong labels often show up here."),
        ]
    return [Section(f"Evaluation on {result.dataset}", blocks)]


def _write_tables(result: Evaluation, columns: list[str], counts: list[list[int]], out: Path) -> None:
    write_csv(
        out / "by_class.csv",
        ("class", "images", "top1", "top1_low", "top1_high", "top5", "top5_low", "top5_high"),
        (
            (name, s.images, s.top1.value, s.top1.low, s.top1.high, s.top5.value, s.top5.low, s.top5.high)
            for name, s in result.by_class.items()
        ),
    )
    labelled = zip(result.confusion, counts, strict=True)
    write_csv(out / "confusion.csv", ("label", *columns), ((name, *row) for name, row in labelled))
    write_csv(
        out / "predictions.csv",
        ("origin", "label", "predicted", "confidence", "rank_of_label"),
        ((a.origin, a.label, a.predicted, round(a.confidence, 6), a.rank) for a in result.answers),
    )


def _matrix(labels: list[str], counts: list[list[int]]) -> matplotlib.figure.Figure:
    """Predictions of classes that the dataset lacks share the last column."""
    whole, size = np.array(counts), len(labels)
    others = whole[:, size:].sum(axis=1, keepdims=True)
    cells = np.hstack([whole[:, :size], others]) if others.any() else whole
    shares = cells / cells.sum(axis=1, keepdims=True)
    side = min(10, 3.5 + 0.25 * size)
    figure = matplotlib.figure.Figure(figsize=(side + 1.5, side), layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    figure.colorbar(image, label="Share of the row", format=PercentFormatter(1), shrink=0.8)
    axes.set(xlabel="Predicted", ylabel="Label")
    if size <= _MOST_NAMED:
        names = [*(name[:30] for name in labels), "(other)"][: cells.shape[1]]
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor", parse_math=False)
        axes.set_yticks(range(size), names[:size], parse_math=False)
    if size <= _MOST_COUNTED:
        for row, column in zip(*cells.nonzero(), strict=True):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(cells[row, column]), ha="center", va="center", color=colour, size=8)
    return figure
