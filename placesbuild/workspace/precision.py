"""The share of the kept labels that are right, from the random sample that people have answered."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from placesbuild.estimates import Z_95, Estimate, proportion
from placesbuild.workspace.answers import SLIP
from placesbuild.workspace.catalogue import Workspace
from placesbuild.workspace.questions import TICKET
from placesbuild.workspace.reading import categories

# The sample is the start of a fixed shuffle. Images kept since it was answered leave gaps in it; it ends where
# more than this share is missing, as after a new crawl.
_MOST_GAPS = 0.05
_LOOK_AHEAD = 25


@dataclass(frozen=True)
class Precision:
    estimate: Estimate
    sampled: int
    population: int

    def reaches(self, target: float) -> bool:
        """The whole interval is at the target or above it, or no image is left unchecked."""
        return self.estimate.low >= target or self.sampled == self.population


@dataclass(frozen=True)
class LabelPrecision:
    overall: Precision | None
    """None while only some of the categories have been sampled."""
    categories: dict[str, Precision]
    """Those that have been sampled."""


class Tally(NamedTuple):
    population: int
    sampled: int
    wrong: int
    gaps: int
    unconfirmed: int = 0
    """Of the wrong ones, those with only one No so far."""

    def without_slips(self) -> "Tally":
        """At best: with as many unconfirmed Noes forgiven as a person might have made by mistake."""
        expected = SLIP * self.sampled
        slips = math.ceil(expected + Z_95 * math.sqrt(expected))
        return self._replace(wrong=self.wrong - min(self.unconfirmed, slips))

    @property
    def kept(self) -> int:
        return self.population - self.wrong

    @property
    def share_right(self) -> float:
        """The wrong labels that the sample found are gone; those that it stands for are not."""
        if not self.kept:
            return 0.0
        return 1 - self.wrong / self.sampled * (self.population - self.sampled) / self.kept


def label_precision(workspace: Workspace) -> LabelPrecision | None:
    """None when nobody has answered a sample of what is now kept."""
    answers: dict[int, dict[int, int]] = {}
    noes: Counter[tuple[int, int]] = Counter()
    statement = "SELECT category_id, image_id, yes FROM counted_answers WHERE task = 'sample' ORDER BY id"
    for category_id, image_id, yes in workspace.db.execute(statement):
        noes[category_id, image_id] += not yes
        answers.setdefault(category_id, {})[image_id] = 1 if yes else -noes[category_id, image_id]
    if not answers:
        return None
    sizes = dict(workspace.db.execute("SELECT category_id, count(*) FROM population GROUP BY 1"))
    starts = {}
    for category_id in sizes:
        given = answers.get(category_id, {})
        rows = workspace.db.execute(
            f"SELECT {TICKET}, image_id FROM population WHERE category_id = ? ORDER BY 1 LIMIT ?",
            (category_id, 2 * len(given) + _LOOK_AHEAD),
        )
        starts[category_id] = [(ticket, given.get(image_id)) for ticket, image_id in rows]
    tallies = {id: tally([answer for _, answer in start], sizes[id]) for id, start in starts.items()}
    read_to = min((start[-1][0] for id, start in starts.items() if len(start) < sizes[id]), default=2**32)
    merged = sorted((row for start in starts.values() for row in start if row[0] <= read_to), key=lambda row: row[0])
    whole = tally([answer for _, answer in merged], sum(sizes.values()))
    names = categories(workspace)
    sampled = {names[id].name: precision([one]) for id, one in tallies.items() if one.sampled}
    if not sampled:
        return None
    # Which design serves depends on how many images were answered, and never on the answers.
    designs = [design for design in ([whole], list(tallies.values())) if all(one.sampled for one in design)]
    return LabelPrecision(precision(max(designs, key=_effective_size)) if designs else None, sampled)


def tally(answers: Sequence[int | None], population: int) -> Tally:
    """Count the longest start of the shuffle that has few enough gaps.

    An answer is 1 for Yes, minus the number of Noes for No, and None for a gap.
    """
    best, wrong, gaps, unconfirmed = Tally(population, 0, 0, 0), 0, 0, 0
    for length, answer in enumerate(answers, 1):
        wrong += answer is not None and answer < 0
        unconfirmed += answer == -1
        gaps += answer is None
        if answer is not None and gaps <= _MOST_GAPS * length:
            best = Tally(population, length - gaps, wrong, gaps, unconfirmed)
    return best


def precision(strata: Sequence[Tally]) -> Precision:
    """Wilson's interval at the design's effective size. Its lower end takes every gap for a wrong label."""
    kept = max(sum(one.kept for one in strata), 1)
    value, at_best = _share_right(strata), _share_right([one.without_slips() for one in strata])
    variance = sum((one.kept / kept) ** 2 * one.share_right * (1 - one.share_right) / one.sampled for one in strata)
    size = _effective_size(strata)
    if variance > 0:
        size = min(size, value * (1 - value) / variance)
    gaps = sum(one.kept * one.gaps / one.sampled for one in strata) / kept * size
    # Without the half of the continuity correction, one wrong label would rule out a set that is 99.9% right.
    high = proportion(min(at_best * size + 0.5, size), size).high
    estimate = Estimate(value, proportion(value * size, size + gaps).low, high)
    return Precision(estimate, sum(one.sampled for one in strata), sum(one.population for one in strata))


def _share_right(strata: Sequence[Tally]) -> float:
    return min(1.0, sum(one.kept * one.share_right for one in strata) / max(sum(one.kept for one in strata), 1))


def _effective_size(strata: Sequence[Tally]) -> float:
    """Kish's: the size of a simple random sample that would be as good."""
    population = sum(one.population for one in strata)
    return 1 / sum((one.population / population) ** 2 / one.sampled for one in strata)
