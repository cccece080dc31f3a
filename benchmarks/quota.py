"""Search calls needed to fill each category: the planner against paging every query to a fixed depth.

The service is simulated, so this takes no photographs. Each category has a store of images of very unequal
popularity; each adjective matches its own share of them, from a few to thousands; and popular images
come first in every query that matches them, so queries overlap. A strict service, like Commons, returns only
what matches every word. A loose one, like a web search engine, goes on with the bare category's results
when the matches run out. Downloads are simulated too, but the planner and the catalogue are the real ones.
"""

import argparse
import hashlib
import math
import tempfile
from dataclasses import dataclass, field

import numpy as np

from placesbuild.categories import Category
from placesbuild.collect.searching import Search, Searcher
from placesbuild.collect.vocabulary import load_adjectives
from placesbuild.imaging.measurement import Measurement
from placesbuild.provenance import Hit
from placesbuild.sources.source import Page, SourceOptions
from placesbuild.workspace import frontier
from placesbuild.workspace.catalogue import open_workspace
from placesbuild.workspace.pool import Outcome, record_outcomes
from placesbuild.workspace.verdicts import settle

ADJECTIVES = ["", *load_adjectives("scenes")]
_DEPTH = 1000
_HOST = "photos.invalid"


@dataclass
class Simulated:
    seed: int
    stores: dict[str, int]
    """The number of images of each category."""
    loose: bool
    name: str = "simulated"
    page_size: int = 50
    max_results: int = _DEPTH
    seconds_per_call: float = 0.0
    rankings: dict[str, list[int]] = field(default_factory=dict)

    def require_access(self) -> None:
        pass

    def search(self, text: str, cursor: str | None) -> Page:
        ranking, start = self._ranking(text), int(cursor or 0)
        end, category = start + self.page_size, text.split()[-1]
        hits = tuple(Hit(f"http://{_HOST}/{category}/{image}") for image in ranking[start:end])
        return Page(hits, str(end) if end < len(ranking) else None)

    def _ranking(self, text: str) -> list[int]:
        if text not in self.rankings:
            random, store = np.random.default_rng([self.seed, *text.encode()]), self.stores[text.split()[-1]]
            matches = store if " " not in text else int(store * random.lognormal(np.log(0.004), 1.6))
            # A word that says little, such as "beautiful", returns the popular images again.
            popularity = -random.uniform(0.6, 2.0) * np.log(np.arange(store) + 20)
            ranking = np.argsort(-(popularity + random.gumbel(size=store)))
            found = ranking[: min(matches, _DEPTH)].tolist()
            padding = self._ranking(text.split()[-1]) if self.loose and " " in text else []
            self.rankings[text] = list(dict.fromkeys(found + padding))[:_DEPTH]
        return self.rankings[text]


def simulated_service(categories: int, seed: int, loose: bool) -> Simulated:
    sizes = np.random.default_rng(seed).lognormal(np.log(30_000), 0.5, categories).astype(int)
    return Simulated(seed, {f"place{number}": size for number, size in enumerate(sizes.tolist())}, loose)


def _usable(url: str) -> bool:
    return hashlib.sha256(url.encode()).digest()[0] < 0.8 * 256


def calls_at_fixed_depth(service: Simulated, target: int, depth: int) -> float:
    """Stops at the very call that fills a category, which is the most that can be said for it."""
    calls = 0
    for category in service.stores:
        kept: set[str] = set()
        for adjective in ADJECTIVES:
            cursor = None
            for _ in range(depth):
                if len(kept) < target:
                    page = service.search(f"{adjective} {category}".strip(), cursor)
                    kept.update(hit.url for hit in page.hits if _usable(hit.url))
                    calls, cursor = calls + 1, page.cursor
                if cursor is None:
                    break
        if len(kept) < target:
            return math.inf
    return calls


def calls_when_planned(service: Simulated, target: int) -> float:
    categories = [Category(name, name) for name in service.stores]
    search = Search(categories, ADJECTIVES, {service.name: service}, {service.name: ""}, SourceOptions(), target)
    with tempfile.TemporaryDirectory() as folder, open_workspace(folder, "create") as workspace:
        searcher = Searcher(workspace, search)
        while searcher.plan():
            searcher.start_round()
            while searcher.busy:
                searcher.collect()
            outcomes = [
                Outcome(id, "stored", image=Measurement(url.encode(), "JPEG", 1, 500, 500, 0, 255, 0.0))
                if _usable(url)
                else Outcome(id, "failed", "HTTP 404")
                for id, url, _ in frontier.due_at(workspace, 1, _HOST, [], 10**9)
            ]
            with workspace.transaction():
                record_outcomes(workspace, outcomes)
                settle(workspace)
        return searcher.calls.total() if searcher.filled() == searcher.wanted else math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--categories", type=int, default=20)
    parser.add_argument("--per-category", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for loose in (False, True):
        service = simulated_service(options.categories, options.seed, loose)
        planned = calls_when_planned(service, options.per_category)
        print(f"{'loose' if loose else 'strict'} service; planner: {planned:,} calls")
        for depth in (1, 2, 5, 10, 20):
            calls = calls_at_fixed_depth(service, options.per_category, depth)
            outcome = f"{calls:,} calls, {1 - planned / calls:.0%} saved" if calls < math.inf else "never fills"
            print(f"  depth {depth}: {outcome}")


if __name__ == "__main__":
    main()
