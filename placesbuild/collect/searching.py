"""A crawl's search side: rounds of calls, made by one thread for each source."""

import hashlib
import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from placesbuild.categories import Category
from placesbuild.collect.origins import new_origin
from placesbuild.collect.planner import Service, Shortfall, plan_round, query_text
from placesbuild.collect.settings import CrawlSettings
from placesbuild.collect.vocabulary import load_adjectives, load_categories
from placesbuild.errors import UsageError
from placesbuild.imaging.measurement import DEFAULT_MIN_SIZE
from placesbuild.sources.licenses import allows, parse_licenses
from placesbuild.sources.registry import open_source
from placesbuild.sources.source import Page, QueryRefused, Source, SourceError, SourceOptions, SourceParked
from placesbuild.workspace import frontier, searches
from placesbuild.workspace.catalogue import Workspace
from placesbuild.workspace.pool import enter_category
from placesbuild.workspace.searches import Query

# A source that answers this many queries with nothing, and none with anything, is taken to be broken.
_EMPTY_CALLS_TO_GIVE_UP = 60

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Search:
    """A crawl's settings, read and checked."""

    categories: list[Category]
    adjectives: list[str]
    """The empty one comes first, for the bare phrase."""
    sources: dict[str, Source]
    filters: searches.Filters
    options: SourceOptions
    target: int


def prepare_search(settings: CrawlSettings) -> Search:
    assert settings.categories is not None
    options = SourceOptions(
        contact=settings.contact,
        licenses=parse_licenses(settings.license) if settings.license else (),
        min_size=DEFAULT_MIN_SIZE if settings.min_size is None else settings.min_size,
        timeout=settings.timeout,
    )
    sources, filters = {}, {}
    for spec in dict.fromkeys(settings.sources):
        source = open_source(spec, options)
        if source.name in sources:
            raise UsageError(f"The source {source.name} can be named only once in a crawl.")
        # Only a digest of the address is stored, since it may hold a password.
        address = spec.partition("=")[2].strip()
        server = [hashlib.sha256(address.encode()).hexdigest()[:12]] if address else []
        sources[source.name], filters[source.name] = source, ",".join([*sorted(options.licenses), *server])
    adjectives = ["", *load_adjectives(settings.adjectives)]
    return Search(load_categories(settings.categories), adjectives, sources, filters, options, settings.per_category)


class Searcher:
    """Every decision is made between rounds, from the catalogue alone, so a killed crawl resumes exactly."""

    def __init__(self, workspace: Workspace, search: Search) -> None:
        self.calls: Counter[str] = Counter()
        self.results: Counter[str] = Counter()
        self.stopped: dict[str, str] = {}
        """Why each source that dropped out of this crawl did."""
        self.only_parked = True
        """Whether each of those merely has to wait for its quota."""
        self.refusal = ""
        self._workspace, self._search = workspace, search
        self._replies: queue.SimpleQueue[tuple[Query, Page | Exception]] = queue.SimpleQueue()
        self._outstanding: Counter[str] = Counter()
        with workspace.transaction():
            self._phrases = {
                enter_category(workspace, category, redefine=True): category.phrase for category in search.categories
            }
        self._never_fruitful = set(search.sources) - searches.fruitful_sources(workspace)
        pauses = frontier.pauses(workspace)
        for name in search.sources:
            if until := pauses.get(f"source {name}"):
                self._stop(name, f"{name} is parked until {time.ctime(until)}, since its quota is spent.")

    @property
    def busy(self) -> bool:
        return self._outstanding.total() > 0

    @property
    def wanted(self) -> int:
        return self._search.target * len(self._phrases)

    def filled(self) -> int:
        kept = searches.kept_by_category(self._workspace)
        return sum(min(kept.get(category_id, 0), self._search.target) for category_id in self._phrases)

    def plan(self) -> bool:
        """Queue the downloads and plan the calls of the next round; False if there are none."""
        search, kept = self._search, searches.kept_by_category(self._workspace)
        shortfalls = [
            Shortfall(id, phrase, kept.get(id, 0), searches.queries_of(self._workspace, id, self._search.filters))
            for id, phrase in self._phrases.items()
            if kept.get(id, 0) < search.target
        ]
        services = {
            name: Service(source.page_size, source.seconds_per_call)
            for name, source in search.sources.items()
            if name not in self.stopped
        }
        planned = plan_round(shortfalls, search.target, search.adjectives, services)
        with self._workspace.transaction():
            searches.plan(self._workspace, planned, self._search.filters)
            admitted = sum(
                searches.admit(
                    self._workspace,
                    short.category_id,
                    [query.id for query in short.queries if query.pending],
                    search.target - short.kept,
                )
                for short in shortfalls
            )
        return bool(planned or admitted)

    def start_round(self) -> None:
        planned = [
            query
            for query in searches.planned_queries(self._workspace, self._search.filters)
            if query.adjective in self._search.adjectives
            and query.text == query_text(query.adjective, self._phrases.get(query.category_id, "\0"))
        ]
        for name, source in self._search.sources.items():
            if name not in self.stopped and (queries := [query for query in planned if query.source == name]):
                self._outstanding[name] = len(queries)
                # A daemon, so that Ctrl-C does not wait for a slow reply.
                threading.Thread(target=self._call, args=(source, queries), daemon=True).start()

    def collect(self) -> None:
        """Record the pages that have come."""
        while not self._replies.empty():
            query, reply = self._replies.get()
            self._outstanding[query.source] -= 1
            if isinstance(reply, QueryRefused):
                log.warning("Skipped the query '%s': %s", query.text, reply)
                self.refusal, reply = str(reply), Page((), None)
            if isinstance(reply, Page):
                self._record(query, reply)
                continue
            if not isinstance(reply, SourceError):
                raise reply
            self._outstanding[query.source] = 0
            self.only_parked &= isinstance(reply, SourceParked)
            self._stop(query.source, str(reply))
            if isinstance(reply, SourceParked) and reply.seconds:
                frontier.record_pauses(self._workspace, {f"source {query.source}": time.time() + reply.seconds})

    def give_up(self, reason: str) -> None:
        self.stopped = dict.fromkeys(self._search.sources, reason) | self.stopped

    def close(self) -> None:
        self._search.options.stop.set()

    def reopen_fruitless(self) -> None:
        """A source that has never returned anything may be broken, so the next crawl asks it again."""
        for name in self._never_fruitful:
            searches.reopen(self._workspace, name)

    def _call(self, source: Source, queries: Sequence[Query]) -> None:
        for query in queries:
            try:
                if self._search.options.stop.is_set() or query.source in self.stopped:
                    raise SourceError(self.stopped.get(query.source, "The crawl has ended."))
                self._replies.put((query, source.search(query.text, query.cursor)))
            except QueryRefused as refusal:
                self._replies.put((query, refusal))
            except Exception as error:  # Handed to the main thread, which raises what it does not expect.
                return self._replies.put((query, error))
        return None

    def _record(self, query: Query, page: Page) -> None:
        licenses = self._search.options.licenses
        hits = [(place, new_origin(hit)) for place, hit in enumerate(page.hits) if allows(licenses, hit.credit.license)]
        with self._workspace.transaction():
            searches.record_page(self._workspace, query, hits, len(page.hits), page.cursor)
        self.calls[query.source] += 1
        self.results[query.source] += len(page.hits)
        if page.hits:
            self._never_fruitful.discard(query.source)
        elif query.source in self._never_fruitful and self.calls[query.source] == _EMPTY_CALLS_TO_GIVE_UP:
            self.only_parked = False
            self._stop(query.source, self.refusal or f"{query.source} returned no results for any query.")

    def _stop(self, source: str, reason: str) -> None:
        self.stopped.setdefault(source, reason)
        if len(self.stopped) < len(self._search.sources):
            log.warning("%s The other sources go on.", reason)
