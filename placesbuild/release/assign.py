"""Assigning images to splits: by group, in exact numbers, and without moving what was released before."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from placesbuild.formats.dataset import TEST, TRAIN, VAL
from placesbuild.release.rule import Rule, count_of
from placesbuild.workspace.assignments import UNASSIGNED, Ids, Images, Kept, Splits


class Shortfall(NamedTuple):
    images: int
    lacking: int
    held: bool
    """Whether it would have enough, were it not for the splits that its images already have."""


@dataclass(frozen=True)
class Assignment:
    chosen: dict[str, list[Ids]]
    """For each category that qualifies, its images in train, val and test."""
    short: dict[str, Shortfall]
    gave_way: int
    """Images left out because they turned out to be copies of ones in a later split."""
    surplus: int
    """Images of released categories left out because the split that they belong to is full."""


def shuffle_keys(fingerprints: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """SplitMix64: an order that depends on the image and the seed, and on nothing else in the pool."""
    keys: NDArray[np.uint64] = fingerprints + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    keys ^= keys >> np.uint64(31)
    return keys


def group_splits(images: Images, earlier: Splits) -> Splits:
    """By group id, the last split in the order train, val, test that any member was released in."""
    splits = np.full_like(earlier, UNASSIGNED)
    for split in (TRAIN, VAL, TEST):
        splits[images.group[earlier == split]] = split
    return splits


def assign(
    images: Images,
    categories: Mapping[str, Kept],
    earlier: Splits,
    successors: Callable[[Ids], Ids],
    rule: Rule | None,
    seed: int,
) -> Assignment:
    """Choose each category's images in turn. With no rule, those that `earlier` places, and no others."""
    of_group = group_splits(images, earlier)
    barred = _giving_way(images, earlier, of_group, successors)
    all_kept = np.concatenate([np.empty(0, np.int64), *(kept.ids for kept in categories.values())])
    has_company = np.bincount(images.group[all_kept], minlength=len(earlier)) > 1
    in_use = [split in earlier for split in (TRAIN, VAL, TEST)]
    chosen, short, gave_way, surplus = {}, {}, 0, 0
    for name, (all_ids, judges) in categories.items():
        allowed = ~barred[all_ids]
        ids = all_ids[allowed]
        groups = images.group[ids]
        # Verified images come first. Then lone ones, since a group's other members have to follow it.
        keys = shuffle_keys(images.fingerprint[ids], seed), shuffle_keys(images.fingerprint[groups], seed)
        ids = ids[np.lexsort((*keys, has_company[groups], judges[allowed], earlier[ids] == UNASSIGNED))]
        groups = images.group[ids]
        placed, followers = of_group[groups], has_company[groups] & (earlier[ids] == UNASSIGNED)
        picks = _by_rule(groups, placed, followers, rule) if rule else _as_placed(placed, in_use)
        if isinstance(picks, Shortfall):
            short[name] = picks
            continue
        chosen[name] = [ids[rows] for rows in picks]
        for split, rows in enumerate(picks):
            of_group[groups[rows]] = split
        gave_way += len(all_ids) - len(ids)
        surplus += len(ids) - sum(map(len, picks)) if rule else 0
    return Assignment(chosen, short, gave_way, surplus)


def _giving_way(
    images: Images, earlier: Splits, of_group: Splits, successors: Callable[[Ids], Ids]
) -> NDArray[np.bool_]:
    """In a group that has been in two splits, only the later split's images stay, or the copies that replaced them."""
    winning = of_group[images.group]
    torn = np.zeros(len(earlier), bool)
    torn[images.group[(earlier != UNASSIGNED) & (earlier != winning)]] = True
    in_torn: NDArray[np.bool_] = torn[images.group]
    staying: NDArray[np.bool_] = in_torn & (earlier == winning)
    heirs = successors(np.flatnonzero(staying))
    staying[heirs[earlier[heirs] == UNASSIGNED]] = True
    return in_torn & ~staying


def _as_placed(placed: Splits, in_use: list[bool]) -> list[Ids] | Shortfall:
    picks = [np.flatnonzero(placed == split) for split in (TRAIN, VAL, TEST)]
    lacking = sum(used and not len(rows) for used, rows in zip(in_use, picks, strict=True))
    return Shortfall(sum(map(len, picks)), lacking, False) if lacking else picks


def _by_rule(groups: Ids, placed: Splits, followers: NDArray[np.bool_], rule: Rule) -> list[Ids] | Shortfall:
    """Rows for train, val and test, from rows in order of preference.

    `placed` is their groups' splits. `followers` were never released, and share a group with another kept image.
    """
    count = len(groups)
    have = [int((placed == split).sum()) for split in (TRAIN, VAL, TEST)]
    if lacking := _lacking(rule, count, have):
        return Shortfall(count, lacking, not _lacking(rule, count, [0, 0, 0]))
    needs = _needs(rule, count, have)
    wanted = [rule.max_train or count, count_of(rule.val, count), count_of(rule.test, count)]
    for split, amount in ((VAL, rule.val), (TEST, rule.test)):
        if amount and isinstance(amount, float):
            # A fraction is only a target: a test set does not shrink because training images were rejected.
            wanted[split] = max(wanted[split], int((placed[~followers] == split).sum()))
    picks = []
    for split in (TEST, VAL, TRAIN):
        held, free = np.flatnonzero(placed == split)[: wanted[split]], np.flatnonzero(placed == UNASSIGNED)
        reserved = sum(max(0, needs[other] - have[other]) for other in range(split))
        fresh = free[: max(0, min(wanted[split] - len(held), len(free) - reserved))]
        placed[free[np.isin(groups[free], groups[fresh])]] = split
        picks.append(np.concatenate([held, fresh]))
    picks.reverse()
    # A group that one split took may have been counted on by another.
    lacking = sum(max(0, need - len(rows)) for need, rows in zip(needs, picks, strict=True))
    return Shortfall(count, lacking, False) if lacking else picks


def _needs(rule: Rule, count: int, have: list[int]) -> list[int]:
    """The fewest images for each split. Once training has images, a fraction is filled as far as new ones allow."""
    held_out = (
        min(1, count_of(amount, count)) if isinstance(amount, float) and have[TRAIN] else count_of(amount, count)
        for amount in (rule.val, rule.test)
    )
    return [rule.min_train, *held_out]


def _lacking(rule: Rule, count: int, have: list[int]) -> int:
    """The fewest new images with which the category would qualify. Fractions grow with it, hence the loop."""
    more = 0
    while True:
        unmet = sum(max(0, need - held) for need, held in zip(_needs(rule, count + more, have), have, strict=True))
        free = count + more - sum(have)
        if unmet <= free:
            return more
        more += unmet - free
