"""`crawl` and `add`."""

from pathlib import Path
from typing import Annotated

import typer

from placesbuild.cli.inspecting import print_totals
from placesbuild.cli.output import JsonOption, WorkspaceArgument, print_json

commands = typer.Typer()

MinSizeOption = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="PIXELS",
        help="Reject images with a shorter side. The workspace remembers it; at first, 200.",
    ),
]


@commands.command()
def add(
    workspace: WorkspaceArgument,
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="Labelled images, in any format.")],
    min_size: MinSizeOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy a dataset's images into a workspace."""
    from placesbuild.collect.add import add

    result = add(workspace, dataset, min_size=min_size)
    if as_json:
        print_json(result)
    else:
        print_totals(result.status)
