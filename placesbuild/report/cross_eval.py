"""The report of `cross-eval`."""

from pathlib import Path
from statistics import fmean

from matplotlib.ticker import NullFormatter, StrMethodFormatter

from placesbuild.files import write_csv
from placesbuild.report.latex import bracketed, write_latex
from placesbuild.report.measures import add_legend, literal, look, panels, parts, record
from placesbuild.report.page import Block, Figure, Gallery, Section, Table, Text, Thumbnail, save_figure
from placesbuild.study.cross_eval import CrossEval
from placesbuild.study.transfer import Drop, Matrix

_CATEGORIES_LISTED = 10
_CATEGORIES_SHOWN = 4
_INTERVAL = ["accuracy", "low", "high"]


def sections(result: CrossEval, out: Path) -> list[Section]:
    """Write the tables and figures into `out`, and return the page's sections."""
    _write_csv(result, out)
    method = (
        f"{result.describe()} Accuracy is in percent, as a mean over {len(result.equal_size)} categories, with 95% "
        f"intervals. Test images: {'; '.join(f'{name}, {how}' for name, how in result.testing.items())}."
    )
    equal = f"Equal size: {fmean(result.equal_size.values()):.0f} training images per category."
    tables = [
        _matrix(result.accuracy, result.drop, out / "cross-eval.tex", equal, method),
        _matrix(result.accuracy_all_data, result.drop_all_data, out / "cross-eval-all-data.tex", "All data.", method),
    ]
    findings = [Text(result.describe_overlap(), prominent=True), Text(result.describe_naming(), prominent=True)]
    return [
        Section(
            "Training on one dataset, testing on another", [*findings, Text(method), *tables, _curves(result, out)]
        ),
        Section("Categories that transfer worst", _categories(result)),
        Section("Inputs to generalisation", record(result, out / "cross-eval.json", result.inputs, result.notes)),
    ]


def _write_csv(result: CrossEval, out: Path) -> None:
    matrices = {"equal": (result.accuracy, result.drop), "all": (result.accuracy_all_data, result.drop_all_data)}
    write_csv(
        out / "cross-eval.csv",
        ["training_size", "trained_on", "tested_on", *_INTERVAL],
        (
            [size, trained, tested, *parts(score)]
            for size, (matrix, _) in matrices.items()
            for trained, row in matrix.items()
            for tested, score in row.items()
        ),
    )
    write_csv(
        out / "cross-eval-drop.csv",
        ["training_size", "trained_on", "self", "mean_others", "percent_drop"],
        ([size, name, *vars(drop).values()] for size, (_, drops) in matrices.items() for name, drop in drops.items()),
    )
    write_csv(
        out / "learning-curves.csv",
        ["trained_on", "tested_on", "images_per_category", *_INTERVAL],
        (
            [trained, tested, round(point.images_per_category, 2), *parts(score)]
            for trained, curve in result.curves.items()
            for point in curve
            for tested, score in point.accuracy.items()
        ),
    )
    write_csv(
        out / "cross-eval-by-category.csv",
        ["category", "trained_on", "tested_on", *_INTERVAL],
        (
            [one.category, trained, tested, *parts(score)]
            for one in result.categories
            for trained, row in one.accuracy.items()
            for tested, score in row.items()
        ),
    )


def _matrix(matrix: Matrix, drops: dict[str, Drop], file: Path, title: str, method: str) -> Table:
    header = ["Trained on", *(f"Tested on {name}" for name in matrix), *Drop.HEADINGS]
    rows = [
        [trained, *(bracketed(score, percent=True) for score in row.values()), *drops[trained].cells()]
        for trained, row in matrix.items()
    ]
    write_latex(file, header, rows, f"{title} {method}")
    return Table(header, rows, title)


def _curves(result: CrossEval, out: Path) -> Figure:
    figure, made = panels([f"Tested on {literal(name)}" for name in result.curves])
    for axes, tested in zip(made, result.curves, strict=True):
        handles = []
        for number, curve in enumerate(result.curves.values()):
            sizes = [point.images_per_category for point in curve]
            value, low, high = zip(*([100 * x for x in parts(point.accuracy[tested])] for point in curve), strict=True)
            handles += axes.plot(sizes, value, markersize=4, **look(number))
            axes.fill_between(sizes, low, high, color=look(number)["color"], alpha=0.12, linewidth=0)
            if len(curve) == 1:
                axes.vlines(sizes, low, high, color=look(number)["color"], alpha=0.4)
        axes.set(xscale="log", xlabel="Training images per category", ylabel="Accuracy (%)")
    made[0].xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    made[0].xaxis.set_minor_formatter(NullFormatter())
    made[0].set_xlim(0.8, 1.25 * max(10, *(curve[-1].images_per_category for curve in result.curves.values())))
    add_legend(figure, handles, [f"Trained on {name}" for name in result.curves])
    return save_figure(figure, out / "learning-curves", "Learning curves, with 95% intervals.")


def _categories(result: CrossEval) -> list[Block]:
    rows = [[one.category, *one.cells()] for one in result.categories[:_CATEGORIES_LISTED]]
    blocks: list[Block] = [Table(["Category", *Drop.HEADINGS], rows, "At equal size, as a mean over training sets.")]
    strips = [
        (
            f"{one.category} in {one.worst[1]}, after training on {one.worst[0]}",
            [Thumbnail(mistake.ref, f"called {mistake.called}") for mistake in one.mistakes],
        )
        for one in result.categories[:_CATEGORIES_SHOWN]
        if one.mistakes
    ]
    return [*blocks, Gallery(strips, "Mistakes where each category scores lowest.")] if strips else blocks
