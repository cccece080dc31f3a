"""The report of `measure-diversity --judge human`."""

from dataclasses import astuple
from pathlib import Path

from placesbuild.files import write_csv
from placesbuild.report.page import Section, Table, Text
from placesbuild.study.human_trials import MEASURES, HumanDiversity, Shares

_TITLES = {
    "diversity": "Relative diversity",
    "density": "Relative density",
    "density_equal_size": "Density at equal size",
}


def tables(result: HumanDiversity) -> list[Table]:
    measures = [
        Table(
            ["dataset", *result.judges],
            [[name, *(getattr(judge, measure)[name] for judge in result.judges.values())] for name in result.inputs],
            f"{_TITLES[measure]} (k = {result.pairs})",
        )
        for measure in MEASURES
        if all(getattr(judge, measure) for judge in result.judges.values())
    ]
    datasets = len(result.inputs)
    agreement = Table(
        ["model", "same pair", "same dataset"],
        [[name, one.pair.percent(), one.dataset.percent()] for name, one in result.agreement.items()],
        f"Agreement with people over {result.answered:,} trials; "
        f"guessing gives {1 / (datasets * result.pairs):.1%} and {1 / datasets:.1%}",
    )
    return [*measures, agreement]


def sections(result: HumanDiversity, out: Path) -> list[Section]:
    rows = []
    for name, judge in result.judges.items():
        parts: list[tuple[str, Shares]] = [("", judge), *judge.categories.items()]
        rows += [
            [name, category, measure, dataset, result.pairs, *astuple(estimate)]
            for category, shares in parts
            for measure in MEASURES
            for dataset, estimate in getattr(shares, measure).items()
        ]
    write_csv(out / "human_judge.csv", ["judge", "category", "measure", "dataset", "k", "value", "low", "high"], rows)
    write_csv(
        out / "human_agreement.csv",
        ["model", "same", "value", "low", "high"],
        [
            [name, same, *astuple(estimate)]
            for name, one in result.agreement.items()
            for same, estimate in vars(one).items()
        ],
    )
    method = Text(
        f"{result.answered:,} of {result.trials:,} trials are answered. Each showed {result.pairs} pairs from each "
        "dataset, in random order and with no hint of origin. The models are scored on the same trials. "
        "Brackets hold 95% intervals over trials."
    )
    people = Table(["reviewer", "trials"], list(result.reviewers.items()))
    return [Section("People and models", [method, *map(Text, result.notes), *tables(result), people])]
