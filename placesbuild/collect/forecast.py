"""`crawl --dry-run`: the queries, calls and time that a crawl would take."""

import math
from dataclasses import dataclass
from pathlib import Path

from placesbuild.categories import category_key
from placesbuild.collect.planner import query_text
from placesbuild.collect.searching import prepare_search
from placesbuild.collect.settings import CrawlSettings
from placesbuild.errors import UsageError
from placesbuild.workspace.catalogue import is_workspace
from placesbuild.workspace.summary import status


@dataclass(frozen=True)
class SourceForecast:
    queries: int
    fewest_calls: int
    """If every result were new and kept, and the sources shared the work evenly."""
    most_calls: int
    """If every query were paged to the service's limit."""
    fewest_seconds: float
    """At the service's pace. Downloads run alongside, and are not counted."""
    most_seconds: float


@dataclass(frozen=True)
class Forecast:
    categories: int
    adjectives: int
    images_wanted: int
    """Beyond what the workspace has."""
    sources: dict[str, SourceForecast]
    queries: list[str]


def forecast_crawl(workspace: Path | str, settings: CrawlSettings) -> Forecast:
    """Work out a search without calling a service or writing anything."""
    if settings.urls:
        raise UsageError("--dry-run goes with --categories: a list of URLs needs no queries.")
    search = prepare_search(settings)
    held = status(workspace).categories if is_workspace(Path(workspace)) else {}
    kept = {category_key(name): counts["kept"] for name, counts in held.items()}
    lacking = [max(0, search.target - kept.get(category_key(category.name), 0)) for category in search.categories]
    texts = [
        query_text(adjective, category.phrase)
        for category, missing in zip(search.categories, lacking, strict=True)
        for adjective in search.adjectives
        if missing
    ]
    sources = {}
    for name, source in search.sources.items():
        depth = math.ceil(source.max_results / source.page_size)
        share = source.page_size * len(search.sources)
        fewest = sum(min(math.ceil(missing / share), depth * len(search.adjectives)) for missing in lacking)
        most = depth * len(texts)
        pace = source.seconds_per_call
        sources[name] = SourceForecast(len(texts), fewest, most, fewest * pace, most * pace)
    return Forecast(len(search.categories), len(search.adjectives) - 1, sum(lacking), sources, texts)
