"""The report of `measure-diversity`."""

from pathlib import Path
from statistics import fmean

from placesbuild.files import write_csv
from placesbuild.report.latex import bracketed, write_latex
from placesbuild.report.measures import add_legend, literal, look, panels, parts, record, whiskers
from placesbuild.report.page import Figure, Gallery, Section, Table, Text, Thumbnail, save_figure
from placesbuild.study.diversity import Diversity, Measures

_HEADER = ["Judge", "Dataset", "Diversity", "Density", "Density at equal size", "Vendi score"]
_COLUMNS = [
    *(f"{name}{end}" for name in ("diversity", "density", "density_equal_size") for end in ("", "_low", "_high")),
    "vendi",
]
_CATEGORIES_LISTED = 10
_CATEGORIES_SHOWN = 3


def sections(result: Diversity, out: Path) -> list[Section]:
    """Write the tables and figures into `out`, and return the page's sections."""
    count = len(result.inputs)
    method = (
        f"A trial shows k = {result.pairs} pairs of images from each of {count} datasets, in one of "
        f"{len(result.images)} categories, and the judge picks the most similar pair. Diversity is the chance that "
        "the pick is not the dataset's when pairs are random. Density is the chance that it is when pairs are "
        f"nearest neighbours. Identical datasets give {1 - 1 / count:.3f} and {1 / count:.3f}. "
        f"Judges saw {result.view}. Intervals are 95%. Seed {result.seed}."
    )
    _write_csv(result, out)
    overall = [
        [
            *(judge, name),
            *(bracketed(measure[name]) for measure in (one.diversity, one.density, one.density_equal_size)),
            f"{one.vendi[name]:.1f}",
        ]
        for judge, one in result.judges.items()
        for name in result.inputs
    ]
    write_latex(out / "diversity.tex", _HEADER, overall, method, left=2)
    differing = _differing(result)
    return [
        Section(
            "Relative density and diversity",
            [
                *(Text(one.text, one.verdict in ("agreed", "disputed")) for one in result.findings),
                Table(_HEADER, overall, method),
                _scatter(result, out),
                _coverage(result),
            ],
        ),
        Section(
            "Categories that differ most",
            [
                _category_table(result, differing[:_CATEGORIES_LISTED]),
                *(_examples(result, category) for category in differing[:_CATEGORIES_SHOWN]),
            ],
        ),
        Section("Inputs to density and diversity", record(result, out / "diversity.json", result.inputs, result.notes)),
    ]


def _write_csv(result: Diversity, out: Path) -> None:
    def cells(measures: Measures, name: str) -> list[float]:
        estimates = measures.diversity[name], measures.density[name], measures.density_equal_size[name]
        return [*(part for estimate in estimates for part in parts(estimate)), round(measures.vendi[name], 3)]

    rows = [(judge, name, one) for judge, one in result.judges.items() for name in result.inputs]
    write_csv(
        out / "diversity.csv",
        ["judge", "dataset", "pairs", *_COLUMNS],
        ([judge, name, result.pairs, *cells(one, name)] for judge, name, one in rows),
    )
    write_csv(
        out / "diversity-by-category.csv",
        ["judge", "dataset", "category", "images", "pairs", *_COLUMNS],
        (
            [judge, name, category, result.images[category][name], result.pairs, *cells(measures, name)]
            for judge, name, one in rows
            for category, measures in one.categories.items()
        ),
    )
    write_csv(
        out / "coverage.csv",
        ["judge", "dataset", "covered_by", "share"],
        ([judge, name, by, round(share, 6)] for judge, name, one in rows for by, share in one.coverage[name].items()),
    )


def _scatter(result: Diversity, out: Path) -> Figure:
    figure, made = panels(list(map(literal, result.judges)), (4.6, 4.4))
    chance = 1 / len(result.inputs)
    for axes, judgement in zip(made, result.judges.values(), strict=True):
        handles = []
        for number, name in enumerate(result.inputs):
            points = [(one.density[name].value, one.diversity[name].value) for one in judgement.categories.values()]
            axes.plot(*zip(*points, strict=True), linestyle="", markersize=4, alpha=0.5, **look(number))
            x, y = judgement.density[name], judgement.diversity[name]
            mean = axes.errorbar(x.value, y.value, whiskers([y]), whiskers([x]), markersize=9, **look(number))
            handles.append(mean[0])
        axes.axvline(chance, color="grey", linestyle=":")
        axes.axhline(1 - chance, color="grey", linestyle=":")
        axes.set(xlabel="Relative density", ylabel="Relative diversity", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    add_legend(figure, handles, list(result.inputs))
    caption = "A small mark for each category and a large one for the mean. The dotted lines mark identical datasets."
    return save_figure(figure, out / "density-diversity", caption)


def _coverage(result: Diversity) -> Table:
    rows = [
        [judge, name, *(f"{shares[other]:.0%}" if other in shares else "" for other in result.inputs)]
        for judge, one in result.judges.items()
        for name, shares in one.coverage.items()
    ]
    caption = (
        "Coverage: the share of a dataset's images that have an image of the other as close as their own fifth "
        "neighbour, in samples of equal size. Two samples of one dataset give about 97%."
    )
    return Table(["Judge", "Dataset", *(f"Covered by {name}" for name in result.inputs)], rows, caption)


def _mean_diversity(result: Diversity, category: str) -> list[float]:
    judged = [judgement.categories[category].diversity for judgement in result.judges.values()]
    return [fmean(diversity[name].value for diversity in judged) for name in result.inputs]


def _differing(result: Diversity) -> list[str]:
    means = {category: _mean_diversity(result, category) for category in result.images}
    return sorted(means, key=lambda category: min(means[category]) - max(means[category]))


def _category_table(result: Diversity, categories: list[str]) -> Table:
    rows = [
        [category, judge, *map(bracketed, judgement.categories[category].diversity.values())]
        for category in categories
        for judge, judgement in result.judges.items()
    ]
    caption = "Diversity, in order of the gap between the most and the least diverse dataset in the judges' mean."
    return Table(["Category", "Judge", *result.inputs], rows, caption)


def _examples(result: Diversity, category: str) -> Gallery:
    judge, judgement = next(iter(result.judges.items()))
    strips = [
        (f"{name}: {kind}, cosine {pair.cosine:.2f}", [Thumbnail(pair.first), Thumbnail(pair.second)])
        for which, kind in enumerate(("random pair", "nearest neighbours"))
        for name in result.inputs
        for pair in [judgement.examples[name, category][which]]
    ]
    return Gallery(strips, f"{category}: pairs of median similarity, by {judge}.")
