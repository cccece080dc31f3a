"""`measure-diversity`, `cross-eval` and `probe`."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from placesbuild.cli.output import JsonOption, MapOption, OutOption, SeedOption, print_json, print_table
from placesbuild.errors import UsageError
from placesbuild.study.settings import (
    DEFAULT_JUDGES,
    DEFAULT_MODEL,
    DEFAULT_PAIRS,
    DEFAULT_REPEATS,
    Classifier,
    Colour,
)

if TYPE_CHECKING:
    from placesbuild.study.cross_eval import CrossEval
    from placesbuild.study.diversity import Diversity

commands = typer.Typer()

DatasetsArgument = Annotated[list[Path], typer.Argument(metavar="DATASET...", help="Labelled images, in any format.")]
HashOnlyOption = Annotated[
    bool, typer.Option("--hash-only", help="Find copies by bytes and perceptual hash alone: faster, but misses crops.")
]
PerCategoryOption = Annotated[
    int | None, typer.Option(metavar="N", help="Sample at most this many images from each category of each split.")
]
KeepOverlapOption = Annotated[
    bool, typer.Option("--keep-overlap", help="Train on copies of test images too, which inflates the scores.")
]
_MODEL = "A timm name, a run folder or a weights file"


@commands.command("measure-diversity")
def measure_diversity(
    datasets: DatasetsArgument,
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model", metavar="MODEL", help=f"{_MODEL}; repeat for each judge. [default: {', '.join(DEFAULT_JUDGES)}]"
        ),
    ] = None,
    pairs: Annotated[int, typer.Option(metavar="K", help="Pairs from each dataset in a trial.")] = DEFAULT_PAIRS,
    category_map: MapOption = None,
    per_category: PerCategoryOption = None,
    colour: Annotated[
        Colour, typer.Option(help="What judges see. auto is grey if the datasets differ in how many images are.")
    ] = "auto",
    hash_only: HashOnlyOption = False,
    seed: SeedOption = 0,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare datasets by relative density and diversity."""
    from placesbuild.study.diversity import measure_diversity

    _make_folder(out, datasets)
    result = measure_diversity(
        datasets,
        models=models or DEFAULT_JUDGES,
        pairs=pairs,
        category_map=category_map,
        per_category=per_category,
        colour=colour,
        hash_only=hash_only,
        seed=seed,
    )
    (print_json if as_json else _print_diversity)(result)
    _report(result, out, "diversity", "Density and diversity")


@commands.command("cross-eval")
def cross_eval(
    datasets: DatasetsArgument,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help=f"{_MODEL}. [default: {DEFAULT_MODEL}, or the recipe's]"),
    ] = None,
    category_map: MapOption = None,
    classifier: Annotated[Classifier, typer.Option(help="An SVM on features, or a network trained on each.")] = "svm",
    c: Annotated[float, typer.Option("--c", metavar="C", help="The SVM's weight on training errors.")] = 1.0,
    recipe: Annotated[str | None, typer.Option(metavar="NAME|FILE", help="How to train with cnn.")] = None,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="In place of the recipe's.")] = None,
    repeats: Annotated[
        int | None, typer.Option(metavar="N", help=f"Rounds of draws. [default: {DEFAULT_REPEATS}, or 1 with cnn]")
    ] = None,
    sizes: Annotated[
        list[int] | None,
        typer.Option("--size", metavar="N", help="Training images per category at a point of the curves; repeatable."),
    ] = None,
    per_category: PerCategoryOption = None,
    keep_overlap: KeepOverlapOption = False,
    hash_only: HashOnlyOption = False,
    seed: SeedOption = 0,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train on each dataset, and test on each."""
    from placesbuild.study.cross_eval import cross_eval

    _make_folder(out, datasets)
    result = cross_eval(
        datasets,
        model=model,
        category_map=category_map,
        classifier=classifier,
        c=c,
        recipe=recipe,
        epochs=epochs,
        repeats=repeats,
        sizes=sizes,
        per_category=per_category,
        keep_overlap=keep_overlap,
        hash_only=hash_only,
        seed=seed,
    )
    (print_json if as_json else _print_cross_eval)(result)
    _report(result, out, "cross_eval", "Cross-dataset generalisation")


def _make_folder(out: Path | None, datasets: Sequence[Path]) -> None:
    """Find out before the work whether the report has somewhere to go."""
    if out is None:
        return
    from placesbuild.workspace.catalogue import is_workspace

    for dataset in datasets:
        if out.resolve().is_relative_to(dataset.resolve()) and not is_workspace(dataset):
            raise UsageError(f"The report would become part of the dataset {dataset}; name another folder for --out.")
    out.mkdir(parents=True, exist_ok=True)


def _report(result: object, out: Path | None, stage: str, title: str) -> None:
    if out:
        from placesbuild.report.page import write_page

        sections = import_module(f"placesbuild.report.{stage}").sections(result, out)
        typer.echo(f"Report: {write_page(out, title, sections)}", err=True)


def _print_diversity(result: "Diversity") -> None:
    for judge, one in result.judges.items():
        print_table(
            ["dataset", "diversity", "density", "density at equal size", "Vendi", "covered by the others"],
            (
                [
                    name,
                    *(measure[name] for measure in (one.diversity, one.density, one.density_equal_size)),
                    f"{one.vendi[name]:.1f}",
                    ", ".join(f"{share:.0%}" for share in one.coverage[name].values()),
                ]
                for name in result.inputs
            ),
            f"{judge}, k = {result.pairs}",
        )
    print(f"Judges saw {result.view}.", *(finding.text for finding in result.findings), sep="\n")


def _print_cross_eval(result: "CrossEval") -> None:
    print(result.describe(), end="\n\n")
    for title, matrix, drops in (
        ("At equal training size", result.accuracy, result.drop),
        ("With all data", result.accuracy_all_data, result.drop_all_data),
    ):
        rows = (
            [name, *(cell.percent() for cell in row.values()), *drops[name].cells()] for name, row in matrix.items()
        )
        print_table(["trained on \\ tested on", *matrix, "self", "mean of others", "drop"], rows, title)
    worst = ([one.category, *one.cells()] for one in result.categories[:5])
    print_table(["category", "self", "mean of others", "drop"], worst, "Categories that transfer worst")
    print(result.describe_overlap(), result.describe_naming(), sep="\n")
