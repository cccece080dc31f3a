"""The report of `screen`."""

from dataclasses import astuple
from pathlib import Path

from placesbuild.curate.screen import ScreenResult
from placesbuild.curate.screening.settings import NO_TEACHER
from placesbuild.files import write_csv
from placesbuild.report.page import Block, Gallery, Section, Table, Text, Thumbnail
from placesbuild.study.screening_effect import ScreeningEffect, screening_effect

_CATEGORIES_PICTURED = 12


def sections(result: ScreenResult, out: Path) -> list[Section]:
    effect = screening_effect(result.workspace, result.settings.model)
    return [_verdicts(result, effect, out), _diversity(effect, out)]


def _verdicts(result: ScreenResult, effect: ScreeningEffect, out: Path) -> Section:
    total, settings = result.total, result.settings
    header = ["category", "judged", "rejected", *total.reasons]
    rows = [[name, one.judged, one.rejected, *one.reasons.values()] for name, one in result.categories.items()]
    write_csv(out / "screening.csv", header, rows)
    teacher = "no image-text model" if settings.teacher == NO_TEACHER else f"a sample labelled by {settings.teacher}"
    blocks: list[Block] = [
        Text(f"The model rejected {total.rejected:,} of {total.judged:,} labels.", prominent=True),
        Text(
            f"It used the features of {settings.model}, {teacher}, and {result.answers:,} verdicts by people. "
            f"A label is rejected where its chance of being right is under {settings.threshold:g}."
        ),
    ]
    if result.not_recognised:
        names = ", ".join(result.not_recognised)
        blocks.append(Text(f"The image-text model saw almost nothing that fits, and was not used, in: {names}."))
    blocks.append(Table(header, rows))
    worst = sorted(effect.examples, key=lambda name: -result.categories[name].rejected)[:_CATEGORIES_PICTURED]
    strips = [(name, [Thumbnail(*example) for example in effect.examples[name].rejected]) for name in worst]
    if total.rejected:
        caption = "Rejected images drawn at random, from the categories that lost most"
        blocks.append(Gallery([strip for strip in strips if strip[1]], caption))
    return Section("Screening", blocks)


def _diversity(effect: ScreeningEffect, out: Path) -> Section:
    title = "Diversity before and after screening"
    if not effect.overall:
        return Section(title, [Text("No category has kept enough images to measure.")])
    measured = [("all", effect.overall), *effect.categories.items()]
    write_csv(
        out / "screening_diversity.csv",
        ["category", "set", "k", "value", "low", "high"],
        [[name, part, effect.pairs, *astuple(value)] for name, one in measured for part, value in vars(one).items()],
    )
    pictured = [(name, one.least_typical) for name, one in effect.examples.items() if one.least_typical]
    return Section(
        title,
        [
            Text(
                f"Relative diversity (k = {effect.pairs}) among three sets; equally diverse sets get 0.667 each. "
                "Wrong images are diverse too, so some fall is to be expected. The third set has as many images as "
                "were kept, but the most typical ones. Where most rejections were plainly wrong images the last two "
                "are nearly one set; elsewhere a value close to the third means that unusual images were lost."
            ),
            Table(
                ["category", "before", "after", "the most typical"],
                [[name, one.before, one.after, one.most_typical] for name, one in measured],
            ),
            Gallery(
                [(name, [Thumbnail(ref) for ref in refs]) for name, refs in pictured[:_CATEGORIES_PICTURED]],
                "The least typical images that were kept",
            ),
        ],
    )
