"""Sources by name: our own, and those that other packages add."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.metadata import entry_points

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.sources import searxng, serpapi
from placesbuild.sources.commons import Commons
from placesbuild.sources.flickr import Flickr
from placesbuild.sources.openverse import Openverse
from placesbuild.sources.source import Source, SourceOptions

ENTRY_POINT_GROUP = "placesbuild.sources"

SOURCES: dict[str, Callable[[SourceOptions], Source]] = {
    "commons": Commons,
    "flickr": Flickr,
    "openverse": Openverse,
    "serpapi-google": partial(serpapi.SerpApi, "google"),
    "serpapi-bing": partial(serpapi.SerpApi, "bing"),
    "searxng": partial(searxng.Searxng, ("google", "bing")),
    "searxng-google": partial(searxng.Searxng, ("google",)),
    "searxng-bing": partial(searxng.Searxng, ("bing",)),
}
_ALIASES = {"wikimedia": "commons", "wikimedia-commons": "commons", "mediawiki": "commons", "serpapi": "serpapi-google"}
_ENGINES = ("google", "bing")
_UNUSABLE = {
    "google-cse": "Google closed its Custom Search JSON API on 2027-01-01; use --source google.",
    "bing-api": "Microsoft closed its Bing Image Search API on 2025-08-11; use --source bing.",
    "brave": "Brave's standard terms forbid storing results and training on them, so it is not a source.",
    "pexels": "Pexels requires its permission to build a dataset through its API, so it is not a source.",
    "pixabay": "Pixabay's terms forbid mass downloads, so it is not a source.",
    "unsplash": "Unsplash's API guidelines rule out data mining and training; it offers datasets at unsplash.com/data.",
}


def open_source(spec: str, options: SourceOptions) -> Source:
    """Make the source for `NAME` or `NAME=BASE_URL`, without touching the network."""
    given, has_url, base_url = (part.strip() for part in spec.partition("="))
    if ":" in given or "/" in given or (has_url and not base_url):
        raise UsageError("A source is NAME or NAME=BASE_URL, such as commons=https://wiki.example.org/w/api.php.")
    options = replace(options, base_url=base_url or options.base_url)
    name = _normal(given)
    name = _route(name, options) if name in _ENGINES else _ALIASES.get(name, name)
    if name in SOURCES:
        return SOURCES[name](options)
    added = {_normal(entry.name): entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
    if name not in added:
        known = ", ".join([*SOURCES, *_ENGINES, *added])
        raise UsageError(_UNUSABLE.get(name, f"There is no source named '{given}'; there are {known}."))
    try:
        make: Callable[[SourceOptions], Source] = added[name].load()
    except (ImportError, AttributeError) as error:
        raise PlacesbuildError(f"The source '{name}' ({added[name].value}) cannot be loaded: {error}.") from None
    return make(options)


def _normal(name: str) -> str:
    return name.lower().replace("_", "-")


def _route(engine: str, options: SourceOptions) -> str:
    has_key = bool(os.environ.get(serpapi.KEY_VARIABLE, "").strip())
    if has_key and options.base_url:  # A wrong guess would hand the key to a SearXNG server.
        raise UsageError(f"Say which service is at that address: serpapi-{engine}=URL or searxng-{engine}=URL.")
    if has_key:
        return f"serpapi-{engine}"
    if options.base_url or os.environ.get(searxng.URL_VARIABLE, "").strip():
        return f"searxng-{engine}"
    raise UsageError(
        f"{engine.title()}'s own image search API has closed, which leaves two routes: set {serpapi.KEY_VARIABLE} "
        f"to a key for SerpApi (paid), or {searxng.URL_VARIABLE} to the address of a SearXNG server that you run."
    )
