"""The report of `probe`."""

from pathlib import Path

from placesbuild.files import write_csv
from placesbuild.report.latex import bracketed, write_latex
from placesbuild.report.measures import literal, look, panels, parts, record, whiskers
from placesbuild.report.page import Figure, Section, Table, save_figure
from placesbuild.study.probe import Probe


def sections(result: Probe, out: Path) -> list[Section]:
    """Write the tables and figures into `out`, and return the page's sections."""
    write_csv(
        out / "probe.csv",
        ["dataset", "model", "metric", "score", "low", "high", "c", "protocol"],
        (
            [name, model, one.metric, *parts(score), _values(result.c[name][model]), one.description]
            for name, one in result.protocols.items()
            for model, score in result.accuracy[name].items()
        ),
    )
    write_csv(
        out / "probe-by-category.csv",
        ["dataset", "model", "category", "score"],
        (
            [name, model, category, round(score, 6)]
            for name, models in result.by_category.items()
            for model, scores in models.items()
            for category, score in scores.items()
        ),
    )
    method = f"A linear SVM on each model's last hidden layer, in percent, with 95% intervals. Seed {result.seed}."
    header = [
        "Model",
        *(name if one.metric == "accuracy" else f"{name} (AP)" for name, one in result.protocols.items()),
    ]
    rows = [
        [model, *(bracketed(scores[model], percent=True) for scores in result.accuracy.values())]
        for model in result.models
    ]
    write_latex(out / "probe.tex", header, rows, method)
    protocols = [
        [
            *(name, one.description, f"mean {one.metric}", one.categories),
            _values(sorted({c for some in result.c[name].values() for c in some})),
            "not looked for" if result.keep_overlap else one.overlap,
        ]
        for name, one in result.protocols.items()
    ]
    protocol_header = ["Dataset", "Protocol", "Score", "Categories", "C", "Copies kept out of training"]
    return [
        Section(
            "Models by benchmark", [Table(header, rows, method), _chart(result, out), Table(protocol_header, protocols)]
        ),
        Section("Inputs to the probes", record(result, out / "probe.json", result.inputs, result.notes)),
    ]


def _values(values: list[float]) -> str:
    return " ".join(f"{value:g}" for value in values)


def _chart(result: Probe, out: Path) -> Figure:
    count = len(result.models)
    figure, made = panels(list(map(literal, result.accuracy)), (3.7, 1.2 + 0.35 * count))
    figure.set_figwidth(figure.get_figwidth() + 2)  # inches for the models' names
    for axes, (name, scores) in zip(made, result.accuracy.items(), strict=True):
        for number, score in enumerate(scores.values()):
            axes.errorbar(100 * score.value, number, xerr=whiskers([score], 100), **look(number))
        axes.set_yticks(range(count), list(map(literal, result.models)))
        axes.set(xlabel=f"Mean {result.protocols[name].metric} (%)", ylim=(count - 0.5, -0.5))
        axes.tick_params(labelleft=axes.get_subplotspec().is_first_col())  # type: ignore[union-attr]
    return save_figure(figure, out / "probe")
