"""`dedupe` and `audit`."""

from pathlib import Path
from typing import Annotated

import typer

from placesbuild.cli.inspecting import print_totals
from placesbuild.cli.output import (
    DatasetsArgument,
    HashOnlyOption,
    JsonOption,
    MapOption,
    OutOption,
    RayOption,
    WorkspaceArgument,
    print_json,
    print_table,
)
from placesbuild.cli.reports import check_report_folder, write_report
from placesbuild.errors import PlacesbuildError
from placesbuild.imaging.measurement import DEFAULT_MIN_SIZE

commands = typer.Typer()


@commands.command()
def dedupe(
    workspace: WorkspaceArgument,
    against: Annotated[
        list[Path] | None, typer.Option(metavar="DATASET", help="Keep its photographs out, from now on. Repeatable.")
    ] = None,
    hash_only: HashOnlyOption = False,
    forget_against: Annotated[bool, typer.Option("--forget-against", help="Undo every earlier --against.")] = False,
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find copies of one photograph, and keep the best."""
    from placesbuild.curate.dedupe import dedupe

    result = dedupe(workspace, against=against or (), hash_only=hash_only, forget_against=forget_against)
    print_json(result) if as_json else print_totals(result.status)
    if result.against and not as_json:
        print_table(["kept apart from"], [[path] for path in result.against])


@commands.command()
def audit(
    datasets: DatasetsArgument,
    min_size: Annotated[int, typer.Option(min=0, metavar="PIXELS", help="A shorter side is small.")] = DEFAULT_MIN_SIZE,
    hash_only: HashOnlyOption = False,
    category_map: MapOption = None,
    fail_on_leaks: Annotated[
        bool, typer.Option("--fail-on-leaks", help="Exit with 1 if splits or datasets share a photograph.")
    ] = False,
    out: OutOption = None,
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Report bad files, copies, conflicting labels and leaks. Changes nothing."""
    from placesbuild.report import audit as report
    from placesbuild.study.audit import audit

    check_report_folder(out, datasets)
    result = audit(datasets, min_size=min_size, hash_only=hash_only, category_map=category_map)
    if as_json:
        print_json(result)
    else:
        print_table(report.SUMMARY_HEADER, report.summary_rows(result))
        if len(result.datasets) > 1:
            print_table(["shared photographs", *result.shared], report.shared_rows(result))
    write_report(result, out, "audit", f"Audit of {', '.join(result.datasets)}")
    if fail_on_leaks and result.leaks:
        raise PlacesbuildError(f"Photographs in more than one split or dataset: {result.leaks:,}.")
