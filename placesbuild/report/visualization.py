"""The report of `visualize`: a column for each network."""

import math
from pathlib import Path
from typing import Any

import matplotlib.figure
import numpy as np
from numpy.typing import NDArray

from placesbuild.files import write_csv
from placesbuild.learn.visualize import ModelView, Unit, Visualization
from placesbuild.report.page import Block, Section, Text, save_figure

_GAP = 4  # pixels
_MOST_FILTERS = 128
_FILTER_SIDE = 44  # pixels, at least
_COLUMN_WIDTH = 5.4  # inches


def sections(result: Visualization, out: Path) -> list[Section]:
    """Writes `filters`, `units-N` and `class-maps` as figures, and `units.csv`."""
    views = result.models
    write_csv(
        out / "units.csv",
        ("model", "layer", "unit", "place", "origin"),
        (
            (view.model, layer, unit.number, place, origin)
            for view in views
            for layer, units in view.layers.items()
            for unit in units
            for place, origin in enumerate(unit.top_images, 1)
        ),
    )
    note = (
        f"Each row is a unit: first the mean of the {result.images_in_mean} images that excite it most, with its "
        f"contrast stretched, then the top images. They come from {result.images:,} of {', '.join(result.datasets)}. "
        "Units are spaced evenly through each layer, not picked for their looks."
    )
    units: list[Block] = [Text(note)]
    for depth in range(max(len(view.layers) for view in views)):
        units.append(save_figure(_units(views, depth), out / f"units-{depth + 1}"))
    caption = f"Up to {_MOST_FILTERS} filters, each scaled to its own range. Mid grey is zero."
    found = [Section("First-layer filters", [save_figure(_filters(views), out / "filters", caption)])]
    found.append(Section("Deeper units", units))
    if classifiers := [view for view in views if view.class_maps]:
        caption = "Where each network finds its likeliest class: red most, blue least."
        found.append(
            Section("Class activation maps", [save_figure(_class_maps(classifiers), out / "class-maps", caption)])
        )
    return found


def _tile(images: list[NDArray[Any]], columns: int) -> NDArray[np.float32]:
    """Square images of one size, from 0 to 1, on a white sheet."""
    step = len(images[0]) + _GAP
    sheet = np.ones((math.ceil(len(images) / columns) * step - _GAP, columns * step - _GAP, 3), np.float32)
    for number, image in enumerate(images):
        top, left = (step * n for n in divmod(number, columns))
        sheet[top : top + len(image), left : left + len(image)] = image
    return sheet.clip(0, 1)


def _columns(count: int, height: float) -> tuple[matplotlib.figure.Figure, Any]:
    figure = matplotlib.figure.Figure(figsize=(_COLUMN_WIDTH * count, height), layout="constrained")
    panels = figure.subplots(1, count, squeeze=False)[0]
    for axes in panels:
        axes.set(xticks=[], yticks=[], frame_on=False, anchor="N")
    return figure, panels


def _filters(views: list[ModelView]) -> matplotlib.figure.Figure:
    figure, panels = _columns(len(views), _COLUMN_WIDTH)
    for axes, view in zip(panels, views, strict=True):
        filters = view.filters[:_MOST_FILTERS]
        zoom = math.ceil(_FILTER_SIDE / filters.shape[1])
        enlarged = list(filters.repeat(zoom, 1).repeat(zoom, 2))
        axes.imshow(_tile(enlarged, math.ceil(math.sqrt(len(filters)))), interpolation="nearest")
        axes.set_title(view.model, parse_math=False)
    return figure


def _units(views: list[ModelView], depth: int) -> matplotlib.figure.Figure:
    layers = [next(iter(list(view.layers.items())[depth:]), ("", [])) for view in views]
    figure, panels = _columns(len(views), 0.45 + 0.82 * max(len(units) for _, units in layers))
    for axes, view, (layer, units) in zip(panels, views, layers, strict=True):
        if units:
            rows = [_unit_row(unit) for unit in units]
            axes.imshow(_tile([image for row in rows for image in row], len(rows[0])))
            step = len(rows[0][0]) + _GAP
            axes.set_yticks((np.arange(len(units)) + 0.5) * step, [str(unit.number) for unit in units], size=8)
            axes.tick_params(length=0)
            axes.set_title(f"{view.model}: {layer}", size=10, parse_math=False)
    return figure


def _unit_row(unit: Unit) -> list[NDArray[Any]]:
    mean = unit.mean_image
    return [(mean - mean.min()) / max(float(np.ptp(mean)), 1.0), *(unit.previews / 255)]


def _class_maps(views: list[ModelView]) -> matplotlib.figure.Figure:
    """A row for the images as the first network sees them, and a row for each network."""
    count = len(views[0].class_maps)
    figure = matplotlib.figure.Figure(figsize=(1.35 * count + 0.3, 1.65 * (len(views) + 1)), layout="constrained")
    panels = figure.subplots(len(views) + 1, count, squeeze=False)
    for row, view in enumerate([views[0], *views]):
        for axes, found in zip(panels[row], view.class_maps, strict=True):
            axes.imshow(found.pixels, cmap="gray", vmin=0, vmax=255, extent=(0, 1, 0, 1))
            if row:
                axes.imshow(found.evidence, cmap="turbo", alpha=0.45, interpolation="bicubic", extent=(0, 1, 0, 1))
            title = f"{found.predicted[:18]} {found.probability:.0%}" if row else found.label[:22]
            axes.set_title(title, size=7, parse_math=False)
            axes.set(xticks=[], yticks=[], frame_on=False)
        panels[row, 0].set_ylabel(view.model[:26] if row else "label", size=7, parse_math=False)
    return figure
