"""A release's counts, for a build's page."""

from placesbuild.release.split import SplitResult
from placesbuild.report.page import Block, Section, Table, Text


def sections(result: SplitResult) -> list[Section]:
    blocks: list[Block] = [
        Text(
            f"{sum(result.counts.values()):,} images in {len(result.categories):,} categories, as {result.format}, "
            f"with the digest {result.digest[:16]}.",
            prominent=True,
        ),
        Table(["category", *result.counts], [[name, *counts.values()] for name, counts in result.categories.items()]),
        Table(
            ["split", "verified by people", "by a model", "not verified"],
            [[name, *judges.values()] for name, judges in result.verified.items()],
        ),
        Table(["licence", "images"], [(name or "unknown", count) for name, count in result.licenses.items()]),
    ]
    if result.lacking:
        blocks.append(Table(["category", "images lacking"], list(result.lacking.items()), "Left out as too small."))
    return [Section("Release", blocks)]
