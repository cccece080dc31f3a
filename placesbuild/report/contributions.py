"""The report of `measure-diversity --by`."""

from pathlib import Path

from placesbuild.files import write_csv
from placesbuild.report.latex import bracketed, write_latex
from placesbuild.report.measures import literal, look, panels, parts, record, whiskers
from placesbuild.report.page import Figure, Section, Table, Text, save_figure
from placesbuild.study.contributions import Contributions

_DRAWN_AT_EACH_END = 15


def sections(result: Contributions, out: Path) -> list[Section]:
    """Write the tables and figures into `out`, and return the page's sections."""
    method = (
        f"The baseline is what {result.baseline} found. Each figure is relative diversity against it, with k = "
        f"{result.pairs} and a 95% interval: above 0.5, the {result.by} widens the category. "
        f"Judges saw {result.view}. Seed {result.seed}."
    )
    cells = [(part, judge, gains) for part in result.new_images for judge, gains in result.judges.items()]
    columns = [f"{name}{end}" for name in ("diversity", "diversity_alone") for end in ("", "_low", "_high")]
    write_csv(
        out / f"by-{result.by}.csv",
        [result.by, "judge", "new_images", "categories", "pairs", *columns, "uncovered", "verdict"],
        (
            [
                *(part, judge, result.new_images[part], result.categories[part], result.pairs),
                *(*parts(gains.diversity[part]), *parts(gains.diversity_alone[part])),
                *(round(gains.uncovered[part], 6), result.verdict(part)),
            ]
            for part, judge, gains in cells
        ),
    )
    header = [result.by.title(), "Judge", "New images", "Added to the baseline", "Alone", "Uncovered", "All judges"]
    rows = [
        [
            *(part, judge, result.new_images[part]),
            *(bracketed(gains.diversity[part]), bracketed(gains.diversity_alone[part])),
            *(f"{gains.uncovered[part]:.0%}", result.verdict(part)),
        ]
        for part, judge, gains in cells
    ]
    write_latex(out / f"by-{result.by}.tex", header, rows, method, left=2)
    inputs = record(result, out / f"by-{result.by}.json", result.inputs, result.notes)
    return [Section(f"What each {result.by} adds", [Text(method), _chart(result, out), Table(header, rows), *inputs])]


def _chart(result: Contributions, out: Path) -> Figure:
    names = list(result.new_images)
    del names[_DRAWN_AT_EACH_END:-_DRAWN_AT_EACH_END]
    figure, made = panels(list(map(literal, result.judges)), (4.8, 1.3 + 0.24 * len(names)))
    for axes, gains in zip(made, result.judges.values(), strict=True):
        estimates = [gains.diversity[name] for name in names]
        values = [estimate.value for estimate in estimates]
        axes.errorbar(values, range(len(names)), xerr=whiskers(estimates), linestyle="", **look(0))
        axes.axvline(0.5, color="grey", linestyle=":")
        axes.set_yticks(range(len(names)), list(map(literal, names)))
        axes.set(xlabel="Diversity against the baseline", ylim=(len(names) - 0.5, -0.5))
    caption = "Those that add most and least." if len(names) < len(result.new_images) else ""
    return save_figure(figure, out / f"by-{result.by}", caption)
