"""`split`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from placesbuild.cli.output import (
    HashOnlyOption,
    JsonOption,
    MapOption,
    RayOption,
    SeedOption,
    WorkspaceArgument,
    print_json,
    print_table,
)
from placesbuild.errors import UsageError
from placesbuild.release.settings import Amount, Fit, Format, ImageFormat, SplitSettings

if TYPE_CHECKING:
    from placesbuild.release.split import SplitResult

commands = typer.Typer()

_DEFAULTS = SplitSettings()


def _count(help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(metavar="N", help=help)
    return option


@commands.command()
def split(
    workspace: WorkspaceArgument,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder, or an earlier release.")],
    more_datasets: Annotated[list[str] | None, typer.Argument(metavar="DATASET", hidden=True)] = None,
    preset: Annotated[
        str | None, typer.Option(metavar="NAME|FILE", help="places205, places365 or places88; else 80/10/10.")
    ] = None,
    scale: Annotated[float, typer.Option(metavar="X", help="Multiply the preset's counts.")] = _DEFAULTS.scale,
    val: Annotated[str | None, typer.Option(metavar="N|FRACTION", help="Validation images in each category.")] = None,
    test: Annotated[str | None, typer.Option(metavar="N|FRACTION", help="Test images in each category.")] = None,
    min_train: Annotated[int | None, _count("Leave out categories with fewer training images.")] = None,
    max_train: Annotated[int | None, _count("The most training images in a category.")] = None,
    common_with: Annotated[
        list[str] | None, typer.Option(metavar="DATASET...", help="Only categories that these datasets have too.")
    ] = None,
    common_min: Annotated[int, _count("The images that each of those needs in a category.")] = _DEFAULTS.common_min,
    map: MapOption = None,
    like: Annotated[
        str | None, typer.Option(metavar="RELEASE", help="Repeat the images and splits of a release or its URL list.")
    ] = None,
    reassign: Annotated[
        bool, typer.Option("--reassign", help="Forget earlier releases, whose training images may then be tested on.")
    ] = False,
    seed: SeedOption = _DEFAULTS.seed,
    hash_only: HashOnlyOption = False,
    format: Annotated[Format, typer.Option(help="How the images are laid out.")] = _DEFAULTS.format,
    resize: Annotated[int | None, typer.Option(metavar="PIXELS", help="The shorter side; Places has 256.")] = None,
    fit: Annotated[Fit, typer.Option(help="With --resize: keep the proportions, or make squares.")] = _DEFAULTS.fit,
    image_format: Annotated[ImageFormat | None, typer.Option(help="One format for all images.")] = None,
    quality: Annotated[int, _count("Of the JPEG files that have to be encoded.")] = _DEFAULTS.quality,
    shard_size: Annotated[int | None, _count("Images in a Parquet or tar file: 1,000, or 10,000 if resized.")] = None,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="The title of the dataset card.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count what would be released.")] = False,
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a release with leak-free train, val and test."""
    from placesbuild.release.split import split

    # An option takes one value, so the datasets after the first arrive as arguments.
    if more_datasets and not common_with:
        raise UsageError(f"Unexpected argument '{more_datasets[0]}': split takes a workspace and one output folder.")
    settings = SplitSettings(
        preset=preset,
        scale=scale,
        val=_amount("--val", val),
        test=_amount("--test", test),
        min_train=min_train,
        max_train=max_train,
        common_with=(*(common_with or ()), *(more_datasets or ())),
        common_min=common_min,
        map=map,
        like=like,
        reassign=reassign,
        seed=seed,
        hash_only=hash_only,
        format=format,
        resize=resize,
        fit=fit,
        image_format=image_format,
        quality=quality,
        shard_size=shard_size,
        name=name,
    )
    result = split(workspace, out, settings, dry_run=dry_run)
    if as_json:
        return print_json(result)
    _print_release(result)
    done = "Would write" if dry_run else "Wrote"
    return print(f"{done} {sum(result.counts.values()):,} images to {result.out} (digest {result.digest[:16]}).")


def _amount(option: str, text: str | None) -> Amount | None:
    if text is None:
        return None
    try:
        return int(text) if text.isdecimal() else float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise UsageError(
            f"{option} takes a count such as 100, or a fraction such as 0.1 or 10%, not '{text}'."
        ) from None


def _print_release(result: "SplitResult") -> None:
    if result.matching:
        print(*result.matching.describe(), sep="\n", end="\n\n")
    print_table(["category", *result.counts], [[name, *counts.values()] for name, counts in result.categories.items()])
    print_table(
        ["split", "images", "verified by people", "by a model", "not verified"],
        [[name, result.counts[name], *judges.values()] for name, judges in result.verified.items()],
    )
    if result.lacking:
        print_table(["category left out", "images lacking"], result.lacking.items())
    if result.left_out:
        print_table(["also left out", "images"], result.left_out.items())
