"""What can be said of two datasets, given that judges differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from placesbuild.study.trials import Wins

Measure = Literal["diversity", "density_equal_size"]
Verdict = Literal["agreed", "disputed", "partial", "undecided"]

_PHRASES: dict[Measure, str] = {"diversity": "more diverse", "density_equal_size": "denser at equal size"}


@dataclass(frozen=True)
class Finding:
    measure: Measure
    datasets: tuple[str, str]
    higher: dict[str, str | None]
    """By judge; None where the 95% interval of the difference holds zero."""
    verdict: Verdict
    """`agreed`: every judge puts the same one higher. `disputed`: they contradict each other. `partial`: only
    some can tell. `undecided`: none can."""
    text: str


def compare(measure: Measure, datasets: Sequence[str], judges: Mapping[str, Wins]) -> list[Finding]:
    findings = []
    for (one, first), (other, second) in combinations(enumerate(datasets), 2):
        # Holding the closest pair means high density, and low diversity.
        winner, loser = (second, first) if measure == "diversity" else (first, second)
        higher = {judge: {1: winner, -1: loser}.get(wins.order(one, other)) for judge, wins in judges.items()}
        findings.append(Finding(measure, (first, second), higher, *_verdict(_PHRASES[measure], first, second, higher)))
    return findings


def _verdict(phrase: str, first: str, second: str, higher: Mapping[str, str | None]) -> tuple[Verdict, str]:
    def judges(choice: str | None) -> str:
        return " and ".join(judge for judge, chosen in higher.items() if chosen == choice)

    named = set(higher.values()) - {None}
    if not named:
        return "undecided", f"No judge can tell whether {first} or {second} is {phrase}."
    if len(named) == 2:
        return "disputed", (
            f"The judges disagree: {first} is {phrase} than {second} by {judges(first)}, "
            f"and the reverse by {judges(second)}."
        )
    top, bottom = (first, second) if first in named else (second, first)
    claim = f"{top} is {phrase} than {bottom}"
    if judges(None):
        return "partial", f"Not settled: {claim} by {judges(top)}, but {judges(None)} cannot tell."
    return "agreed", f"{claim}, by {'every judge' if len(higher) > 1 else f'the only judge, {judges(top)}'}."
