"""`build` and `demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from placesbuild.cli.collecting import ContactOption
from placesbuild.cli.inspecting import print_totals
from placesbuild.cli.output import JsonOption, RayOption, print_json, print_table

if TYPE_CHECKING:
    from placesbuild.building.build import BuildResult

commands = typer.Typer()


@commands.command()
def build(
    manifest: Annotated[str, typer.Argument(metavar="MANIFEST", help="A TOML file, or small, places205 or folders.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="In place of the manifest's own folder.")] = None,
    contact: ContactOption = None,
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the stages of a manifest that are not up to date."""
    from placesbuild.building.build import build

    (print_json if as_json else _print_build)(build(manifest, out=out, contact=contact))


@commands.command()
def demo(
    out: Annotated[Path, typer.Argument(metavar="[OUT]", help="Where to build.")] = Path("demo"),
    as_json: JsonOption = False,
) -> None:
    """Run a whole build on synthetic scenes, with no key."""
    from placesbuild.demonstration.demo import demo

    (print_json if as_json else _print_build)(demo(out))


def _print_build(result: "BuildResult") -> None:
    print_totals(result.status)
    rows = [[name, "ran" if stage.ran else "up to date", stage.headline] for name, stage in result.stages.items()]
    print_table(["stage", "", "result"], rows)
    print(f"{result.note}\nReport: {result.report}".strip())
