"""`train`, `evaluate`, `predict` and `visualize`."""

from pathlib import Path
from typing import Annotated

import typer

from placesbuild.cli.output import (
    DatasetsArgument,
    HashOnlyOption,
    JsonOption,
    MapOption,
    OutOption,
    SeedOption,
    print_json,
    print_table,
)
from placesbuild.cli.reports import check_report_folder, write_report
from placesbuild.learn.defaults import DEFAULT_RECIPE, HELD_OUT, PREDICTED_CLASSES, VISUALIZED_IMAGES, VISUALIZED_UNITS

commands = typer.Typer()

_MODEL_HELP = "A run folder, a weights file or a timm name."
RunArgument = Annotated[str, typer.Argument(metavar="RUN", help=_MODEL_HELP)]
CropsOption = Annotated[int, typer.Option(metavar="1|10", help="The centre alone, or the mean over ten crops.")]


@commands.command()
def train(
    datasets: DatasetsArgument,
    out: Annotated[Path, typer.Option(metavar="RUN", help="The run's folder. The same command resumes it.")],
    recipe: Annotated[
        str,
        typer.Option(
            metavar="NAME|FILE", help="finetune, resnet, resnet-small, places-cnn, small-cnn, block-cnn, mlp or a file."
        ),
    ] = DEFAULT_RECIPE,
    epochs: Annotated[int | None, typer.Option(metavar="N", help="In place of the recipe's.")] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="MODEL", help="The network, in place of the recipe's.")
    ] = None,
    size: Annotated[int | None, typer.Option(metavar="PIXELS", help="The side of the network's input.")] = None,
    batch_size: Annotated[int | None, typer.Option(metavar="N", help="In place of the recipe's.")] = None,
    learning_rate: Annotated[float | None, typer.Option(metavar="RATE", help="In place of the recipe's.")] = None,
    category_map: MapOption = None,
    val: Annotated[
        float | None,
        typer.Option(metavar="FRACTION", help="Carve validation from training, even if the dataset has its own."),
    ] = None,
    test: Annotated[
        float, typer.Option(metavar="FRACTION", help="Held out of a dataset without splits, for evaluate.")
    ] = HELD_OUT,
    hash_only: HashOnlyOption = False,
    seed: SeedOption = 0,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a run that has other data or settings.")
    ] = False,
    resident: Annotated[
        bool | None, typer.Option("--resident/--stream", help="Hold the images on the device. By default, if they fit.")
    ] = None,
    compile: Annotated[
        bool | None, typer.Option("--compile/--no-compile", help="Use torch.compile. By default, for long GPU runs.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a classifier; on several datasets, a Hybrid-CNN."""
    from placesbuild.report import training
    from placesbuild.study.train import train

    result = train(
        datasets,
        out,
        recipe=recipe,
        epochs=epochs,
        seed=seed,
        model=model,
        size=size,
        batch_size=batch_size,
        learning_rate=learning_rate,
        category_map=category_map,
        val=val,
        test=test,
        hash_only=hash_only,
        overwrite=overwrite,
        resident=resident,
        compile=compile,
    )
    if not result.first_rank:
        return
    print_json(result) if as_json else print(*training.summary(result), sep="\n")
    write_report(result, out, "training", "Training")


@commands.command()
def evaluate(
    run: RunArgument,
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="Labelled images that share classes with it.")],
    split: Annotated[
        str | None, typer.Option(metavar="train|val|test|all", help="By default test, or else val, or else all.")
    ] = None,
    crops: CropsOption = 1,
    category_map: MapOption = None,
    shared_only: Annotated[
        bool, typer.Option("--shared-only", help="Let the model choose only among the dataset's classes.")
    ] = False,
    include_seen: Annotated[
        bool, typer.Option("--include-seen", help="Also score images that the run was trained or validated on.")
    ] = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure top-1 and top-5 accuracy on unseen images."""
    from placesbuild.report import evaluation
    from placesbuild.study.evaluate import evaluate

    check_report_folder(out, [dataset])
    result = evaluate(
        run,
        dataset,
        split=split,
        crops=crops,
        category_map=category_map,
        shared_only=shared_only,
        include_seen=include_seen,
    )
    if as_json:
        print_json(result)
    else:
        print_table(evaluation.CLASS_HEADER, evaluation.class_rows(result))
        print(*evaluation.summary(result), sep="\n")
    write_report(result, out, "evaluation", "Evaluation")


@commands.command()
def predict(
    run: RunArgument,
    images: Annotated[list[Path], typer.Argument(metavar="IMAGE...", help="Image files, or folders of them.")],
    top: Annotated[int, typer.Option(metavar="N", help="The number of classes for each image.")] = PREDICTED_CLASSES,
    crops: CropsOption = 1,
    as_json: JsonOption = False,
) -> None:
    """Print the likeliest classes of images."""
    from placesbuild.learn.predict import predict

    result = predict(run, images, top=top, crops=crops)
    if as_json:
        print_json(result)
        return
    rows = [
        [file, *(f"{guess.category} {guess.probability:6.1%}" for guess in guesses)]
        for file, guesses in result.predictions.items()
    ]
    print_table(["Image", *map(str, range(1, len(rows[0])))], rows)


@commands.command()
def visualize(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL_HELP)],
    datasets: DatasetsArgument,
    beside: Annotated[str | None, typer.Option(metavar="MODEL", help="A second model, shown side by side.")] = None,
    layer: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A layer to show; repeat it for more. By default, four.")
    ] = None,
    units: Annotated[int, typer.Option(metavar="N", help="Units shown for each layer.")] = VISUALIZED_UNITS,
    images: Annotated[int, typer.Option(metavar="N", help="The most images to search.")] = VISUALIZED_IMAGES,
    seed: SeedOption = 0,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the figures and report.html.")] = Path(
        "visualization"
    ),
    as_json: JsonOption = False,
) -> None:
    """Draw a network's filters, units and activation maps."""
    from placesbuild.learn.visualize import visualize

    check_report_folder(out, datasets)
    result = visualize(model, datasets, beside=beside, layers=layer or (), units=units, images=images, seed=seed)
    write_report(result, out, "visualization", "Inside the networks")
    if as_json:
        print_json(result)
