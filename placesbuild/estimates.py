"""Fractions with their 95% intervals."""

import math
from dataclasses import dataclass

Z_95 = 1.959963984540054


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"

    def percent(self) -> str:
        return f"{100 * self.value:.1f}% ({100 * self.low:.1f} to {100 * self.high:.1f})"


def proportion(successes: float, trials: float) -> Estimate:
    """Wilson's interval, which keeps its coverage near 0 and 1."""
    share = successes / trials
    pull = Z_95**2 / trials
    centre = (share + pull / 2) / (1 + pull)
    half = Z_95 * math.sqrt(share * (1 - share) / trials + pull / (4 * trials)) / (1 + pull)
    return Estimate(share, max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half)))
