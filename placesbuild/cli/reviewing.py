"""`screen`, `review`, and the human judge of `measure-diversity`."""

import sys
import webbrowser
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from placesbuild.cli.output import JsonOption, OutOption, RayOption, WorkspaceArgument, print_json, print_table
from placesbuild.cli.reports import check_report_folder, write_report
from placesbuild.curate.screening.settings import ScreenSettings
from placesbuild.errors import UsageError
from placesbuild.reviewing.settings import DEFAULT_PORT, ReviewSettings

commands = typer.Typer()

PortOption = Annotated[
    int | None,
    typer.Option(
        min=0, max=65535, metavar="N", help=f"Listen here. By default {DEFAULT_PORT}, or any if that is busy."
    ),
]


@commands.command()
def screen(
    workspace: WorkspaceArgument,
    model: Annotated[
        str, typer.Option("--model", metavar="MODEL", help="The fast model, which sees every image.")
    ] = ScreenSettings.model,
    teacher: Annotated[
        str, typer.Option(metavar="NAME|FOLDER|none", help="The image-text model, which sees a sample.")
    ] = ScreenSettings.teacher,
    sample: Annotated[
        int, typer.Option(metavar="N", help="The teacher's images for each category; at least ten times N in all.")
    ] = ScreenSettings.sample,
    threshold: Annotated[
        float, typer.Option(metavar="CHANCE", help="Reject a label whose chance of being right is lower.")
    ] = ScreenSettings.threshold,
    undo: Annotated[bool, typer.Option("--undo", help="Withdraw all of the model's verdicts.")] = False,
    out: OutOption = None,
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have models reject the images that do not belong."""
    from placesbuild.curate.screen import screen, unscreen

    if undo:
        undone = unscreen(workspace)
        return print_json(undone) if as_json else print(f"Withdrew {undone.withdrawn:,} rejections by the model.")
    settings = ScreenSettings(model, teacher, sample, threshold)
    check_report_folder(out)
    result = screen(workspace, settings)
    write_report(result, out, "screening", f"Screening of {result.workspace.name}")
    if as_json:
        return print_json(result)
    rows = [*result.categories.items(), ("all", result.total)]
    return print_table(
        ["category", "judged", "rejected", *result.total.reasons],
        [[name, counts.judged, counts.rejected, *counts.reasons.values()] for name, counts in rows],
    )


@commands.command()
def review(
    workspace: WorkspaceArgument,
    target: Annotated[
        float, typer.Option(metavar="PRECISION", help="Sample until the whole interval is this high.")
    ] = ReviewSettings.target,
    batch_size: Annotated[
        int, typer.Option(metavar="N", help="Images in a batch, control images included.")
    ] = ReviewSettings.batch_size,
    port: PortOption = None,
    browser: Annotated[bool, typer.Option(help="Open the link in a browser, when run at a terminal.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Check labels in a local web app, until Ctrl-C."""
    from placesbuild.reviewing.session import review

    settings = ReviewSettings(target, batch_size)
    result = review(workspace, settings, port=port, announce=lambda link: _announce(link, browser, as_json))
    if as_json:
        return print_json(result)
    if result.answers:
        print_table(["reviewer", "answers"], list(result.answers.items()))
    if not result.precision:
        return print("Nobody has answered the random sample yet, so the labels' precision is not known.")
    rows = [*result.precision.categories.items(), ("all", result.precision.overall)]
    return print_table(
        ["category", "sampled", "precision"], [[name, one.sampled, one.estimate.percent()] for name, one in rows if one]
    )


def run_human_judge(datasets: Sequence[Path], *, out: Path | None, as_json: bool = False, **options: Any) -> None:
    """`options` are those of `judge_by_hand`."""
    if out is None:
        raise UsageError("--judge human needs --out DIR, where the trials and the answers are kept.")
    from placesbuild.report import human_judge
    from placesbuild.reviewing.similarity import judge_by_hand

    result = judge_by_hand(datasets, out=out, announce=lambda link: _announce(link, True, as_json), **options)
    write_report(result, out, "human_judge", "Density and diversity, judged by people")
    if as_json:
        return print_json(result)
    for table in human_judge.tables(result):
        print_table(table.header, table.rows, table.caption)
    return None


def _announce(link: str, browser: bool, as_json: bool) -> None:
    print(f"Open {link}", file=sys.stderr if as_json else sys.stdout, flush=True)
    print("Answers are stored as they are given. Ctrl-C stops the server.", file=sys.stderr)
    if browser and sys.stdin.isatty() and sys.stdout.isatty():
        webbrowser.open(link)
