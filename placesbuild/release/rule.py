"""How many images each split of a category gets."""

import math
from dataclasses import dataclass, replace
from typing import Any

from placesbuild import manifests
from placesbuild.errors import UsageError
from placesbuild.release.settings import Amount, SplitSettings, check_amount


@dataclass(frozen=True)
class Rule:
    """Also the shape of a preset file."""

    val: Amount = 0.1
    test: Amount = 0.1
    min_train: int = 1
    max_train: int | None = None
    shared: bool = False
    """Whether the preset is meant for the categories that other datasets have too."""

    def __str__(self) -> str:
        val, test = (f"{100 * n:g}%" if isinstance(n, float) else f"{n:,}" for n in (self.val, self.test))
        limits = f"{self.min_train:,} to {self.max_train:,}" if self.max_train else f"at least {self.min_train:,}"
        return f"{val} for validation, {test} for test and the rest ({limits}) for training"


def count_of(amount: Amount, images: int) -> int:
    """A fraction gives the nearest whole number, and at least one image unless it is 0."""
    return _nearest(amount * images) if isinstance(amount, float) and amount else int(amount)


def _nearest(number: float) -> int:
    # Rounding first keeps 0.1 * 25 and 0.35 * 10 on the same side of one half.
    return max(1, math.floor(round(number, 6) + 0.5))


def rule_for(settings: SplitSettings) -> Rule:
    rule = Rule()
    if settings.preset:
        rule = manifests.read_settings(manifests.locate("presets", settings.preset), Rule)
        check_amount("val", rule.val)
        check_amount("test", rule.test)
    counts = {name: getattr(rule, name) for name in ("val", "test", "min_train", "max_train")}
    scaled: dict[str, Any] = {
        name: _nearest(n * settings.scale) if n and isinstance(n, int) else n for name, n in counts.items()
    }
    given = {name: value for name in counts if (value := getattr(settings, name)) is not None}
    rule = replace(rule, **scaled | given)
    if sum(amount for amount in (rule.val, rule.test) if isinstance(amount, float)) >= 1:
        raise UsageError(f"Fractions of {rule.val} for validation and {rule.test} for test leave none for training.")
    if rule.max_train is not None and rule.max_train < rule.min_train:
        raise UsageError(f"Training cannot have at least {rule.min_train} images and at most {rule.max_train}.")
    return replace(rule, min_train=max(1, rule.min_train))
