"""`status`: what a workspace holds, from its running counts."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from placesbuild.workspace.catalogue import Workspace, open_workspace
from placesbuild.workspace.rules import CONFLICT, TOO_SMALL

STATUSES = ("kept", "duplicate", "rejected", "failed", "pending")


@dataclass(frozen=True)
class Funnel:
    """Counts of candidates. Each one fetched is too small, otherwise rejected, a copy, or kept."""

    found: int
    fetched: int
    too_small: int
    rejected: int
    copies: int
    kept: int


@dataclass(frozen=True)
class Yield:
    calls: int
    results: int
    new: int
    """Results that no earlier query had brought to the category."""
    kept: int


@dataclass(frozen=True)
class Status:
    workspace: Path
    min_size: int
    funnel: Funnel
    counts: dict[str, int]
    """Candidates by status."""
    reasons: dict[str, dict[str, int]]
    """Candidates by status, then by reason, commonest first."""
    conflicts: int
    categories: dict[str, dict[str, int]]
    """Candidates by category, then by status."""
    sources: dict[str, Yield]
    adjectives: dict[str, Yield]
    """The empty adjective is the bare category phrase."""


def status(workspace: Path | str) -> Status:
    """Count what a workspace holds. It can be called while another command writes."""
    with open_workspace(workspace) as opened:
        return summarise(opened)


def summarise(workspace: Workspace) -> Status:
    names = workspace.db.execute("SELECT name FROM categories ORDER BY name")
    categories = {name: dict.fromkeys(STATUSES, 0) for (name,) in names}
    counts = dict.fromkeys(STATUSES, 0)
    reasons: dict[str, Counter[str]] = {state: Counter() for state in ("duplicate", "rejected", "failed")}
    fetched: Counter[str] = Counter()
    for name, state, reason, stored, count in workspace.db.execute(
        """SELECT name, status, reason, stored, candidates FROM tallies
           JOIN categories ON id = category_id WHERE candidates ORDER BY reason"""
    ):
        categories.setdefault(name, dict.fromkeys(STATUSES, 0))[state] += count
        counts[state] += count
        if state in reasons:
            reasons[state][reason] += count
        if state != "failed" and (stored or state != "pending"):
            fetched[state] += count
    too_small = reasons["rejected"][TOO_SMALL]
    funnel = Funnel(
        found=sum(counts.values()),
        fetched=fetched.total(),
        too_small=too_small,
        rejected=counts["rejected"] - too_small,
        copies=counts["duplicate"],
        kept=counts["kept"],
    )
    return Status(
        workspace=workspace.path,
        min_size=workspace.min_size,
        funnel=funnel,
        counts=counts,
        reasons={state: dict(counted.most_common()) for state, counted in reasons.items()},
        conflicts=reasons["duplicate"][CONFLICT],
        categories=categories,
        sources=_yields(workspace, "source"),
        adjectives=_yields(workspace, "adjective"),
    )


def _yields(workspace: Workspace, column: str) -> dict[str, Yield]:
    rows = workspace.db.execute(
        f"""SELECT {column}, sum(calls), sum(results), sum(found), sum(kept) FROM queries
            WHERE calls GROUP BY 1 ORDER BY 5 DESC, 1"""
    )
    return {row[0]: Yield(*row[1:]) for row in rows}
