"""Choosing the next search calls, so that the quota goes where it still brings new images."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from placesbuild.workspace.searches import Query

# Deeper results are less relevant, and other adjectives bring more variety than one query's next page.
_DEPTH_DISCOUNT = 0.93
_BARREN_PAGES_TO_LEAVE = 3
_USELESS_RESULTS_TO_LEAVE = 500
_RECENT_QUERIES = 8
# What a round brings is known only at its end, so a larger round is planned more blindly.
_CALLS_PER_CATEGORY = 8
_AVERAGE_CALLS_PER_CATEGORY = 2
_SMALLEST_ROUND = 16
_ROUND_SECONDS = 120.0
# A query's own record counts as much as its category's after this many downloads.
_PRIOR_WEIGHT = 10


class Service(NamedTuple):
    page_size: int
    seconds_per_call: float


@dataclass(frozen=True)
class Shortfall:
    """A category that lacks images."""

    category_id: int
    phrase: str
    kept: int
    queries: Sequence[Query]


class _Call(NamedTuple):
    worth: float
    """The share of a page that should be kept, so that sources with small pages get their turn."""
    images: float
    query: Query


def query_text(adjective: str, phrase: str) -> str:
    return f"{adjective} {phrase}".strip()


def plan_round(
    shortfalls: Sequence[Shortfall], target: int, adjectives: Sequence[str], services: Mapping[str, Service]
) -> list[Query]:
    """Give each call to the category that would otherwise be emptiest, for its most promising query.

    `adjectives` includes the empty one, for the bare phrase.
    """
    calls = {short.category_id: _promising(short, adjectives, services) for short in shortfalls}
    levels = [
        (short.kept + _keep_rate(short.queries) * sum(query.pending for query in short.queries), short.category_id)
        for short in shortfalls
    ]
    heapq.heapify(levels)
    budget = max(_SMALLEST_ROUND, _AVERAGE_CALLS_PER_CATEGORY * len(shortfalls))
    seconds = dict.fromkeys(services, 0.0)
    given: Counter[int] = Counter()
    planned: list[Query] = []
    while levels and levels[0][0] < target and len(planned) < budget:
        level, category_id = heapq.heappop(levels)
        call = next((call for call in calls[category_id] if seconds[call.query.source] < _ROUND_SECONDS), None)
        if call:
            planned.append(call.query)
            seconds[call.query.source] += services[call.query.source].seconds_per_call
            given[category_id] += 1
            if given[category_id] < _CALLS_PER_CATEGORY:
                heapq.heappush(levels, (level + max(call.images, 1.0), category_id))
    return planned


def _keep_rate(queries: Sequence[Query], prior: float = 1.0) -> float:
    """The share of downloads that are kept, which falls with copies, small images and dead links."""
    downloaded = sum(query.found - query.pending for query in queries)
    return (sum(query.kept for query in queries) + _PRIOR_WEIGHT * prior) / (downloaded + _PRIOR_WEIGHT)


def _promising(short: Shortfall, adjectives: Sequence[str], services: Mapping[str, Service]) -> Iterator[_Call]:
    texts = {query_text(adjective, short.phrase): adjective for adjective in adjectives}
    calls = []
    for source, service in services.items():
        asked = [query for query in short.queries if query.source == source and query.calls]
        keep_rate = _keep_rate(asked)
        for query in asked:
            if query.text in texts and _is_open(query):
                images = query.last_new * _keep_rate([query], keep_rate)
                calls.append(_Call(images / service.page_size * _DEPTH_DISCOUNT**query.calls, images, query))
        # An untried query should do as the latest first pages did; one imagined full page keeps hope alive.
        firsts = [service.page_size, *(query.first_new for query in asked[-_RECENT_QUERIES:])]
        images = keep_rate * sum(firsts) / len(firsts)
        known = {query.text for query in asked}
        untried = islice((text for text in texts if text not in known), _CALLS_PER_CATEGORY)
        calls += [
            _Call(
                images / service.page_size * _DEPTH_DISCOUNT**turn,
                images,
                Query(short.category_id, source, texts[text], text),
            )
            for turn, text in enumerate(untried)
        ]
    return iter(sorted(calls, key=lambda call: -call.worth))


def _is_open(query: Query) -> bool:
    useless = not query.kept and query.found - query.pending >= _USELESS_RESULTS_TO_LEAVE
    return not (query.exhausted or useless or query.barren >= _BARREN_PAGES_TO_LEAVE)
