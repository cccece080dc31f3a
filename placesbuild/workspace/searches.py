"""Queries: what each has brought, and which are planned."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from placesbuild.workspace.catalogue import Workspace, json_list
from placesbuild.workspace.frontier import make_due
from placesbuild.workspace.pool import NewOrigin, enter_candidates, enter_origins


class Query(NamedTuple):
    """The columns are explained in the schema. One that has not been planned yet has the id 0."""

    category_id: int
    source: str
    adjective: str
    text: str
    id: int = 0
    cursor: str | None = None
    exhausted: bool = False
    calls: int = 0
    results: int = 0
    first_new: int = 0
    last_new: int = 0
    barren: int = 0
    found: int = 0
    pending: int = 0
    kept: int = 0


Filters = Mapping[str, str]
"""By source: what, besides the text, decides its results in this crawl."""


def _queries(workspace: Workspace, filters: Filters, clause: str, *parameters: int) -> list[Query]:
    rows = workspace.db.execute(f"SELECT filters, {', '.join(Query._fields)} FROM queries {clause}", parameters)
    return [query for row in rows if filters.get((query := Query._make(row[1:])).source) == row[0]]


def queries_of(workspace: Workspace, category_id: int, filters: Filters) -> list[Query]:
    return _queries(workspace, filters, "WHERE category_id = ? ORDER BY id", category_id)


def planned_queries(workspace: Workspace, filters: Filters) -> list[Query]:
    return _queries(workspace, filters, "WHERE planned ORDER BY planned")


def plan(workspace: Workspace, queries: Sequence[Query], filters: Filters) -> None:
    """Store a round's calls in their order, so that a killed crawl finishes the same round."""
    workspace.db.execute("UPDATE queries SET planned = 0 WHERE planned")
    workspace.db.executemany(
        """INSERT INTO queries (category_id, source, adjective, text, filters, planned) VALUES (?, ?, ?, ?, ?5, ?6)
           ON CONFLICT DO UPDATE SET planned = ?6""",
        ((*query[:4], filters[query.source], turn) for turn, query in enumerate(queries, 1)),
    )


def record_page(
    workspace: Workspace, query: Query, hits: Sequence[tuple[int, NewOrigin]], results: int, cursor: str | None
) -> None:
    """Store a page's usable hits, each with its place on the page, and where the next page starts."""
    ids = enter_origins(workspace, [origin for _, origin in hits])
    ranks = [query.results + place + 1 for place, _ in hits]
    labels = [(id, query.category_id, rank) for id, rank in zip(ids, ranks, strict=True)]
    enter_candidates(workspace, labels, query_id=query.id)
    workspace.db.executemany(
        "INSERT OR IGNORE INTO hits VALUES (?, ?, ?)", ((id, query.id, rank) for id, _, rank in labels)
    )
    workspace.db.execute(
        """UPDATE queries SET planned = 0, cursor = ?1, exhausted = ?1 IS NULL, calls = calls + 1,
               results = results + ?2, last_new = found - ?3, first_new = iif(calls, first_new, found - ?3),
               barren = iif(found > ?3, 0, barren + 1)
           WHERE id = ?4""",
        (cursor, results, query.found, query.id),
    )


def fruitful_sources(workspace: Workspace) -> set[str]:
    return {row[0] for row in workspace.db.execute("SELECT DISTINCT source FROM queries WHERE results")}


def reopen(workspace: Workspace, source: str) -> None:
    """Treat all of a source's queries as never asked."""
    workspace.db.execute(
        "UPDATE queries SET exhausted = 0, calls = 0, barren = 0, cursor = NULL WHERE source = ?", (source,)
    )


def kept_by_category(workspace: Workspace) -> dict[int, int]:
    return dict(
        workspace.db.execute("SELECT category_id, sum(candidates) FROM tallies WHERE status = 'kept' GROUP BY 1")
    )


def admit(workspace: Workspace, category_id: int, query_ids: Sequence[int], wanted: int) -> int:
    """Have that many of the queries' pending candidates queued, best ranks first; return how many are new."""
    rows = workspace.db.execute(
        """SELECT origin_id FROM candidates JOIN origins ON origins.id = origin_id
           WHERE status = 'pending' AND category_id = ? AND +query_id IN (SELECT value FROM json_each(?))
           ORDER BY due IS NULL, rank, query_id LIMIT ?""",
        (category_id, json_list(query_ids), wanted),
    )
    return make_due(workspace, [row[0] for row in rows])
