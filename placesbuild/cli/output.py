"""Options and printing that the commands share."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from placesbuild.files import to_json

WorkspaceArgument = Annotated[Path, typer.Argument(metavar="WORKSPACE", help="The workspace's folder.")]
DatasetsArgument = Annotated[list[Path], typer.Argument(metavar="DATASET...", help="Labelled images, in any format.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
OutOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write tables, figures and report.html in this folder.")
]
SeedOption = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same result.")]
HashOnlyOption = Annotated[
    bool, typer.Option("--hash-only", help="Find copies without a model, and miss most crops, borders and mirrors.")
]
MapOption = Annotated[
    str | None, typer.Option("--map", metavar="NAME|FILE", help="Synonyms and merges of category names.")
]


def _join_cluster(context: typer.Context, address: str | None) -> None:
    if address:
        from placesbuild.cluster import on_ray

        context.with_resource(on_ray(address))


RayOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", callback=_join_cluster, help="Run the heavy work on this Ray cluster.")
]
"""A command only has to declare it."""

_WORD = re.compile(r"^[^\W\d]|[^\W\d]{5}|/")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def print_json(result: object) -> None:
    print(to_json(result))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Columns that are never cut or wrapped, with figures to the right and words to the left."""
    from rich.cells import cell_len

    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    if title:
        typer.secho(_cell(title), bold=True)
    wordy = [any(map(_WORD.search, column[1:])) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [cell + gap if left else gap + cell for cell, gap, left in zip(line, gaps, wordy, strict=True)]
        typer.secho("  ".join(cells).rstrip(), dim=number == 0)
    print()


def _cell(value: object) -> str:
    """Names come from the web, so they get no say over the terminal."""
    return f"{value:,}" if type(value) is int else _CONTROL_CHARACTERS.sub("?", str(value))
