"""What a workspace holds: the funnel, the reasons, the yields and sample images."""

from dataclasses import astuple
from pathlib import Path

from matplotlib.figure import Figure

from placesbuild.files import write_csv
from placesbuild.report.page import Block, Gallery, Section, Table, Text, Thumbnail, save_figure
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.reading import categories, sample_kept
from placesbuild.workspace.summary import STATUSES, Funnel, Status

_CATEGORIES_PICTURED = 24
_SAMPLES = 6
_FUNNEL_HEADER = ("found", "fetched", "too small", "otherwise rejected", "copies", "kept")


def sections(status: Status, out: Path) -> list[Section]:
    by_category = [[name, *counts.values()] for name, counts in status.categories.items()]
    write_csv(out / "funnel.csv", _FUNNEL_HEADER, [astuple(status.funnel)])
    write_csv(out / "categories.csv", ["category", *STATUSES], by_category)
    blocks: list[Block] = [
        Text(f"{status.funnel.kept:,} of {status.funnel.found:,} candidates are kept.", prominent=True),
        save_figure(_funnel(status.funnel), out / "funnel", f"Too small means a side under {status.min_size} pixels."),
        Table(_FUNNEL_HEADER, [astuple(status.funnel)]),
    ]
    if reasons := [(why, state, count) for state, counts in status.reasons.items() for why, count in counts.items()]:
        blocks.append(Table(["reason", "status", "candidates"], reasons, "Why the others are not kept."))
    blocks.append(Table(["category", *STATUSES], by_category, "Pending candidates were found but not yet needed."))
    for heading, yields in (("source", status.sources), ("adjective", status.adjectives)):
        if yields:
            header = [heading, "calls", "results", "new", "kept"]
            rows = [[name or "(none)", *astuple(brought)] for name, brought in yields.items()]
            write_csv(out / f"{heading}s.csv", header, rows)
            blocks.append(Table(header, rows, f"What each {heading} brought; new results had not come before."))
    return [Section("Collection", blocks), Section("Sample images", [_samples(status)])]


def _funnel(funnel: Funnel) -> Figure:
    figure = Figure(figsize=(7.5, 2.6), layout="constrained")
    axes = figure.add_subplot()
    counts = astuple(funnel)
    # Each loss hangs from the end of what was left before it.
    starts = [0, 0, *(funnel.fetched - sum(counts[2:end]) for end in (3, 4, 5)), 0]
    colours = ["#8da0b8", "#8da0b8", "#d55e00", "#d55e00", "#d55e00", "#0072b2"]
    axes.bar_label(axes.barh(_FUNNEL_HEADER, counts, left=starts, color=colours), [f"{n:,}" for n in counts], padding=4)
    axes.invert_yaxis()
    axes.set(xticks=[], xlim=(0, 1.15 * max(1, funnel.found)))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


def _samples(status: Status) -> Gallery:
    with open_workspace(status.workspace) as opened:
        filled = sorted(
            (category.name, id)
            for id, category in categories(opened).items()
            if status.categories[category.name]["kept"]
        )
        shown = filled[:: -(-len(filled) // _CATEGORIES_PICTURED) or 1]
        strips = [(name, [Thumbnail(image.ref) for image in sample_kept(opened, id, _SAMPLES)]) for name, id in shown]
    return Gallery(strips, f"Kept images drawn at random, from {len(shown):,} of {len(filled):,} categories.")
