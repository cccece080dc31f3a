"""`status` and `list`."""

import json
import sys
from dataclasses import astuple
from itertools import chain, islice
from typing import Annotated

import typer

from placesbuild.cli.output import JsonOption, WorkspaceArgument, print_json, print_table
from placesbuild.files import print_csv
from placesbuild.workspace import listing, summary

commands = typer.Typer()

_ADJECTIVES_SHOWN = 15


@commands.command()
def status(workspace: WorkspaceArgument, as_json: JsonOption = False) -> None:
    """Count images by category, source and adjective."""
    result = summary.status(workspace)
    if as_json:
        return print_json(result)
    print_table(
        ["category", *summary.STATUSES],
        [[name, *counts.values()] for name, counts in result.categories.items()],
    )
    for heading, yields in (("source", result.sources), ("adjective", result.adjectives)):
        if yields:
            best = islice(yields.items(), _ADJECTIVES_SHOWN)
            title = f"The best {_ADJECTIVES_SHOWN} of {len(yields)}" if len(yields) > _ADJECTIVES_SHOWN else ""
            rows = [[name or "(none)", *astuple(brought)] for name, brought in best]
            print_table([heading, "calls", "results", "new", "kept"], rows, title)
    return print_totals(result)


def print_totals(result: summary.Status) -> None:
    reasons = [
        [f"{state}: {reason}", count] for state, counts in result.reasons.items() for reason, count in counts.items()
    ]
    if reasons:
        print_table(["not kept", "candidates"], reasons)
    print_table(["found", "fetched", "too small", "rejected", "copies", "kept"], [astuple(result.funnel)])


@commands.command("list")
def list_candidates(
    workspace: WorkspaceArgument,
    status: Annotated[str | None, typer.Option(help=f"Only one of: {', '.join(summary.STATUSES)}.")] = None,
    category: Annotated[str | None, typer.Option(metavar="NAME", help="Only this category.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a CSV row for each candidate or added file."""
    stream = listing.list_candidates(workspace, status=status, category=category)
    # Taking the first row opens the workspace, so that an error comes before any output.
    rows = chain(list(islice(stream, 1)), stream)
    if not as_json:
        return print_csv(sys.stdout, listing.Listed._fields, rows)
    sys.stdout.write('{"rows": [')
    for number, row in enumerate(rows):
        sys.stdout.write(("," if number else "") + "\n" + json.dumps(row._asdict(), ensure_ascii=False))
    return print("\n]}")
