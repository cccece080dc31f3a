"""`measure-diversity`, `cross-eval` and `probe`."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from placesbuild.cli.output import (
    DatasetsArgument,
    HashOnlyOption,
    JsonOption,
    MapOption,
    OutOption,
    RayOption,
    SeedOption,
    print_json,
    print_table,
)
from placesbuild.cli.reports import check_report_folder, write_report
from placesbuild.cli.reviewing import run_human_judge
from placesbuild.errors import UsageError
from placesbuild.learn.defaults import DEFAULT_MODEL
from placesbuild.study.settings import (
    DEFAULT_JUDGES,
    DEFAULT_PAIRS,
    DEFAULT_REPEATS,
    Classifier,
    Colour,
    Origin,
)

if TYPE_CHECKING:
    from placesbuild.study.contributions import Contributions
    from placesbuild.study.cross_eval import CrossEval
    from placesbuild.study.diversity import Diversity
    from placesbuild.study.probe import Probe

commands = typer.Typer()

PerCategoryOption = Annotated[
    int | None, typer.Option(metavar="N", help="Sample at most this many images from each category of each split.")
]
KeepOverlapOption = Annotated[
    bool, typer.Option("--keep-overlap", help="Train on copies of test images too, which inflates the scores.")
]
COption = Annotated[float, typer.Option("--c", metavar="C", help="The SVM's weight on training errors.")]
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
    judge: Annotated[
        Literal["model", "human"], typer.Option(help="human shows the trials in a browser, and needs --out.")
    ] = "model",
    trials: Annotated[
        int | None, typer.Option(metavar="N", help="With --judge human: trials for each category and measure.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="With --judge human: the port to serve on.")
    ] = None,
    by: Annotated[Origin | None, typer.Option(help="Of one workspace: what each source or adjective adds.")] = None,
    category_map: MapOption = None,
    per_category: PerCategoryOption = None,
    colour: Annotated[
        Colour, typer.Option(help="What judges see. auto is grey if the datasets differ in how many images are.")
    ] = "auto",
    hash_only: HashOnlyOption = False,
    seed: SeedOption = 0,
    out: OutOption = None,
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare datasets by relative density and diversity."""
    from placesbuild.study.contributions import measure_contributions
    from placesbuild.study.diversity import measure_diversity

    if by and (len(datasets) > 1 or category_map or judge == "human"):
        raise UsageError("--by takes one workspace, and neither --map nor --judge human.")
    serving = {name: value for name, value in (("trials", trials), ("port", port)) if value is not None}
    if serving and judge != "human":
        raise UsageError("--trials and --port go with --judge human.")
    check_report_folder(out, datasets)
    options: dict[str, Any] = {
        "models": models or DEFAULT_JUDGES,
        "pairs": pairs,
        "per_category": per_category,
        "colour": colour,
        "seed": seed,
    }
    if by:
        gains = measure_contributions(datasets[0], by=by, **options)
        (print_json if as_json else _print_contributions)(gains)
        write_report(gains, out, "contributions", f"Diversity by {by}")
    elif judge == "human":
        options |= serving
        run_human_judge(datasets, out=out, as_json=as_json, category_map=category_map, hash_only=hash_only, **options)
    else:
        result = measure_diversity(datasets, category_map=category_map, hash_only=hash_only, **options)
        (print_json if as_json else _print_diversity)(result)
        write_report(result, out, "diversity", "Density and diversity")


@commands.command("cross-eval")
def cross_eval(
    datasets: DatasetsArgument,
    model: Annotated[
        str | None,
        typer.Option("--model", metavar="MODEL", help=f"{_MODEL}. [default: {DEFAULT_MODEL}, or the recipe's]"),
    ] = None,
    category_map: MapOption = None,
    classifier: Annotated[Classifier, typer.Option(help="An SVM on features, or a network trained on each.")] = "svm",
    c: COption = 1.0,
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
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train on each dataset, and test on each."""
    from placesbuild.study.cross_eval import cross_eval

    check_report_folder(out, datasets)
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
    write_report(result, out, "cross_eval", "Cross-dataset generalisation")


@commands.command()
def probe(
    datasets: DatasetsArgument,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="MODEL", help=f"{_MODEL}; repeat for each row. [default: {DEFAULT_MODEL}]"),
    ] = None,
    benchmark: Annotated[
        str | None, typer.Option(metavar="NAME|FILE|none", help="The protocol. [default: by each dataset's name]")
    ] = None,
    train: Annotated[int | None, typer.Option(metavar="N", help="Training images per category.")] = None,
    repeats: Annotated[int | None, typer.Option(metavar="N", help="Draws, in place of the protocol's.")] = None,
    c: COption = 1.0,
    tune_c: Annotated[bool, typer.Option("--tune-c", help="Choose C by cross-validation on training images.")] = False,
    keep_overlap: KeepOverlapOption = False,
    hash_only: HashOnlyOption = False,
    seed: SeedOption = 0,
    out: OutOption = None,
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score models' features on benchmarks by a linear SVM."""
    from placesbuild.study.probe import probe

    check_report_folder(out, datasets)
    result = probe(
        datasets,
        models=models or [DEFAULT_MODEL],
        benchmark=benchmark,
        train=train,
        repeats=repeats,
        c=c,
        tune_c=tune_c,
        keep_overlap=keep_overlap,
        hash_only=hash_only,
        seed=seed,
    )
    (print_json if as_json else _print_probe)(result)
    write_report(result, out, "probe", "Linear probes")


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


def _print_contributions(result: "Contributions") -> None:
    rows = (
        [part, count, *(gains.diversity[part] for gains in result.judges.values()), result.verdict(part)]
        for part, count in result.new_images.items()
    )
    title = f"Diversity with each {result.by} added, against {result.baseline} (0.5), k = {result.pairs}"
    print_table([result.by, "new images", *result.judges, "all judges"], rows, title)


def _print_probe(result: "Probe") -> None:
    rows = ([model, *(scores[model].percent() for scores in result.accuracy.values())] for model in result.models)
    print_table(["model", *result.accuracy], rows)
    for name, one in result.protocols.items():
        barred = f" Copies of test images kept out of training: {one.overlap:,}." if one.overlap else ""
        print(f"{name}: mean {one.metric} over {one.categories} categories ({one.description}).{barred}")
