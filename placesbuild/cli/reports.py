"""The `--out` folder of the commands that measure."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import typer

from placesbuild.errors import UsageError
from placesbuild.workspace.catalogue import is_workspace


def check_report_folder(out: Path | None, datasets: Sequence[Path] = ()) -> None:
    """Find out before the work whether the report has somewhere to go."""
    if out is None:
        return
    if out.exists() and not out.is_dir():
        raise UsageError(f"{out} is a file; --out names a folder.")
    for dataset in datasets:
        if out.resolve().is_relative_to(dataset.resolve()) and not is_workspace(dataset):
            raise UsageError(f"The report would become part of the dataset {dataset}; name another folder for --out.")
    out.mkdir(parents=True, exist_ok=True)


def write_report(result: object, out: Path | None, stage: str, title: str) -> None:
    """`stage` names a module of `report`. It is imported only if asked for, since most load matplotlib."""
    if out:
        from placesbuild.report.page import write_page

        sections = import_module(f"placesbuild.report.{stage}").sections(result, out)
        typer.echo(f"Report: {write_page(out, title, sections)}", err=True)
