"""`crawl`, `add` and `check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from placesbuild.cli.inspecting import print_totals
from placesbuild.cli.output import JsonOption, RayOption, WorkspaceArgument, print_json, print_table
from placesbuild.collect.settings import DEFAULT_ADJECTIVES, DEFAULT_PER_CATEGORY, DEFAULT_SOURCE, CrawlSettings
from placesbuild.errors import PlacesbuildError

if TYPE_CHECKING:
    from placesbuild.collect.forecast import Forecast

commands = typer.Typer()

_QUERIES_SHOWN = 200
_DAMAGE_SHOWN = 50

MinSizeOption = Annotated[
    int | None,
    typer.Option(
        min=0,
        metavar="PIXELS",
        help="Reject images with a shorter side. The workspace remembers it; at first, 200.",
    ),
]
ContactOption = Annotated[
    str | None,
    typer.Option(metavar="TEXT", envvar="PLACESBUILD_CONTACT", help="Your e-mail or page, for the User-Agent."),
]


@commands.command()
def crawl(
    workspace: WorkspaceArgument,
    categories: Annotated[
        str | None, typer.Option(metavar="NAME|FILE|a,b,c", help="places205, places365, sun397, a file, or names.")
    ] = None,
    adjectives: Annotated[
        str, typer.Option(metavar="NAME|FILE|a,b,c|none", help="Words to put before each category.")
    ] = DEFAULT_ADJECTIVES,
    source: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=BASE_URL]",
            help=f"{DEFAULT_SOURCE} (the default), flickr, openverse, google or bing. Repeatable.",
        ),
    ] = None,
    contact: ContactOption = None,
    per_category: Annotated[
        int, typer.Option(metavar="N", help="Search until each category has this many kept images.")
    ] = DEFAULT_PER_CATEGORY,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the queries, calls and time, and stop.")] = False,
    urls: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Download a list: text, CSV, TSV, JSON Lines or Parquet.")
    ] = None,
    category: Annotated[str | None, typer.Option(metavar="NAME", help="For the list's rows that name none.")] = None,
    license: Annotated[
        str | None, typer.Option(metavar="a,b,c", help="Only these licences, such as cc0,pd,by or commercial.")
    ] = None,
    min_size: MinSizeOption = None,
    store_size: Annotated[
        int | None, typer.Option(metavar="PIXELS", help="Shrink stored images to this shorter side.")
    ] = None,
    per_host: Annotated[int, typer.Option(metavar="N", help="Connections to one host.")] = CrawlSettings.per_host,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For a whole request.")] = CrawlSettings.timeout,
    allow_private_hosts: Annotated[
        bool, typer.Option("--allow-private-hosts", help="Also download from private and loopback addresses.")
    ] = False,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Try even 404 and 410 again.")] = False,
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Download images from searches or a list of URLs.

    It searches by category × adjective. Run it again to go on.
    """
    settings = CrawlSettings(
        categories=categories,
        adjectives=adjectives,
        sources=source or CrawlSettings.sources,
        per_category=per_category,
        urls=urls,
        category=category,
        contact=contact,
        license=license,
        min_size=min_size,
        store_size=store_size,
        per_host=per_host,
        timeout=timeout,
        allow_private_hosts=allow_private_hosts,
        retry_failed=retry_failed,
    )
    if dry_run:
        from placesbuild.collect.forecast import forecast_crawl

        return (print_json if as_json else _print_forecast)(forecast_crawl(workspace, settings))
    from placesbuild.collect.crawl import crawl

    result = crawl(workspace, settings)
    return print_json(result) if as_json else print_totals(result.status)


def _print_forecast(forecast: "Forecast") -> None:
    cut = len(forecast.queries) > _QUERIES_SHOWN
    heading = f"the first {_QUERIES_SHOWN} queries (--json gives all)" if cut else "queries"
    print_table([heading], [[text] for text in forecast.queries[:_QUERIES_SHOWN]])
    print_table(
        ["source", "queries", "calls at least", "at most", "time at least", "at most"],
        [
            [
                name,
                cost.queries,
                cost.fewest_calls,
                cost.most_calls,
                *map(_duration, (cost.fewest_seconds, cost.most_seconds)),
            ]
            for name, cost in forecast.sources.items()
        ],
        f"{forecast.categories:,} categories, alone and with {forecast.adjectives:,} adjectives, "
        f"for {forecast.images_wanted:,} more images",
    )


def _duration(seconds: float) -> str:
    length, unit = next(
        (pair for pair in ((86400, "days"), (3600, "h"), (60, "min")) if seconds >= 2 * pair[0]), (1, "s")
    )
    return f"{seconds / length:,.0f} {unit}"


@commands.command()
def add(
    workspace: WorkspaceArgument,
    dataset: Annotated[Path, typer.Argument(metavar="DATASET", help="Labelled images, in any format.")],
    min_size: MinSizeOption = None,
    ray: RayOption = None,
    as_json: JsonOption = False,
) -> None:
    """Copy a dataset's images into a workspace."""
    from placesbuild.collect.add import add

    result = add(workspace, dataset, min_size=min_size)
    if as_json:
        print_json(result)
    else:
        print_totals(result.status)


@commands.command()
def check(workspace: WorkspaceArgument, as_json: JsonOption = False) -> None:
    """Verify every stored file.

    What is missing or damaged is queued for fetching again.
    """
    from placesbuild.collect.check import check

    result = check(workspace)
    if as_json:
        print_json(result)
    elif result.ok:
        print(
            f"All {result.files:,} files are whole." + (f" Restored: {result.restored:,}." if result.restored else "")
        )
    elif result.damaged:
        print_table(["file", "fault"], list(result.damaged.items())[:_DAMAGE_SHOWN])
    if result.catalogue_faults:
        raise PlacesbuildError(f"The catalogue is damaged; restore it from a backup: {result.catalogue_faults[0]}")
    if result.damaged:
        raise PlacesbuildError(
            f"{result.damaged_files:,} of {result.files:,} files are missing or damaged; repeating `crawl` will fetch "
            f"{result.queued_urls:,} again, and repeating `add` will copy {result.queued_files:,}."
        )
