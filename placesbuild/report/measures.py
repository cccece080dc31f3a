"""What the reports of the measures share: panels, one look for each dataset, and the record of a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from placesbuild import __version__
from placesbuild.estimates import Estimate
from placesbuild.files import plain, to_json, write_text
from placesbuild.report.page import Block, Table, Text
from placesbuild.study.gather import Input

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^DvP"
_PANELS_ACROSS = 3
_LONGEST_LABEL = 40


def look(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def literal(name: str) -> str:
    """A name that matplotlib will draw as it is, and not as mathematics."""
    short = name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…"
    return "".join(letter if letter.isprintable() else "?" for letter in short).replace("$", r"\$")


def panels(titles: Sequence[str], size: tuple[float, float] = (3.7, 3.5)) -> tuple[Figure, list[Axes]]:
    """One panel of that many inches for each title, all on the same scales."""
    across = min(len(titles), _PANELS_ACROSS)
    down = -(-len(titles) // across)
    figure = Figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
    made: list[Axes] = []
    for number, title in enumerate(titles, 1):
        first = made[0] if made else None
        axes = figure.add_subplot(down, across, number, sharex=first, sharey=first)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#e7eaf0")
        axes.set_axisbelow(True)
        made.append(axes)
    return figure, made


def add_legend(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    labels = list(map(literal, names))
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(names), 3), frameon=False)


def whiskers(estimates: Sequence[Estimate], scale: float = 1) -> list[list[float]]:
    return [[scale * (one.value - one.low) for one in estimates], [scale * (one.high - one.value) for one in estimates]]


def parts(estimate: Estimate) -> tuple[float, float, float]:
    """For a CSV file."""
    return round(estimate.value, 6), round(estimate.low, 6), round(estimate.high, 6)


def record(result: object, file: Path, inputs: Mapping[str, Input], notes: Sequence[str]) -> list[Block]:
    """Write the whole result as JSON, and return what a page says of its inputs."""
    write_text(file, to_json({"placesbuild": __version__, **plain(result)}).encode(errors="replace").decode() + "\n")
    rows = [[name, one.images, one.copies, one.blank, one.unreadable, one.digest[:16]] for name, one in inputs.items()]
    header = ["Dataset", "Images used", "Copies left out", "Blank", "Unreadable", "Digest"]
    return [Table(header, rows, f"Inputs. {file.name} holds the whole record."), *map(Text, notes)]
