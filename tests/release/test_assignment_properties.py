"""Random pools that grow, merge groups and change their rule, checked against plain sets."""

import random
from collections import defaultdict

import numpy as np
import pytest

from placesbuild.release.assign import TEST, TRAIN, VAL, assign
from placesbuild.release.rule import Rule
from placesbuild.workspace.assignments import UNASSIGNED, Images, Kept

RULES = [Rule(), Rule(2, 3, 2, 6), Rule(0, 0.3), Rule(0.25, 1, 4), Rule(1, 4, 1, 3)]


class Pool:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.rows, self.group, self.released = [], [], {}

    def grow(self, count, links):
        for _ in range(count):
            self.group.append(len(self.rows))
            self.rows.append(
                (self.random.getrandbits(64), self.random.choice("aabbc"), self.random.choice((0, 1, 2, 2)))
            )
        for _ in range(links):
            one, other = self.random.choices(self.group, k=2)
            self.group = [one if group == other else group for group in self.group]

    def assign(self, rule, seed=0):
        fingerprints, names, judges = zip(*self.rows, strict=True)
        images = Images(np.array(fingerprints, np.uint64), np.array(self.group))
        ids = {name: np.flatnonzero(np.array(names) == name) for name in sorted(set(names))}
        kept = {name: Kept(own, np.array(judges, np.int8)[own]) for name, own in ids.items()}
        earlier = np.array([self.released.get(id, UNASSIGNED) for id in range(len(names))], np.int8)
        return assign(images, kept, earlier, lambda dropped: dropped[:0], rule, seed)


def placed(assignment):
    pairs = [(id, split) for picks in assignment.chosen.values() for split, ids in enumerate(picks) for id in ids]
    assert len(dict(pairs)) == len(pairs), "an image is in two splits"
    return dict(pairs)


@pytest.mark.parametrize("seed", range(5))
def test_no_group_crosses_splits_and_no_image_moves(seed):
    gave_way = 0
    for case in range(25):
        pool = Pool(f"{seed} {case}")
        rule = pool.random.choice(RULES)
        for _ in range(4):
            pool.grow(pool.random.randint(1, 40), links=pool.random.randint(0, 6))
            rule = pool.random.choice([rule, rule, pool.random.choice(RULES)])
            release_seed = pool.random.randrange(3)
            assignment = pool.assign(rule, release_seed)
            now, before, spans = placed(assignment), defaultdict(set), defaultdict(set)
            for id, split in pool.released.items():
                before[pool.group[id]].add(split)
            for id, split in now.items():
                spans[pool.group[id]].add(split)
                assert pool.released.get(id, split) == split
                assert max(before[pool.group[id]], default=split) == split
            assert all(len(span) == 1 for span in spans.values())
            for train, val, test in assignment.chosen.values():
                assert rule.min_train <= len(train) <= (rule.max_train or len(train))
                for amount, ids in ((rule.val, val), (rule.test, test)):
                    assert len(ids) == amount if isinstance(amount, int) else len(ids) > 0
            pool.released |= now
            gave_way += assignment.gave_way
            if not assignment.short:
                assert placed(pool.assign(rule, release_seed)) == now
    assert gave_way


@pytest.mark.parametrize("seed", range(10))
def test_fractions_are_exact_as_the_pool_grows_and_nothing_is_dropped(seed):
    pool = Pool(seed)
    for _ in range(4):
        pool.grow(pool.random.randint(60, 120), links=0)
        assignment = pool.assign(Rule())
        for picks in assignment.chosen.values():
            assert len(picks[VAL]) == len(picks[TEST]) == (sum(map(len, picks)) + 5) // 10
        assert pool.released.items() <= placed(assignment).items()
        pool.released = placed(assignment)
        assert len(pool.released) == len(pool.rows)


@pytest.mark.parametrize("seed", range(10))
def test_the_best_verified_go_to_test_then_to_validation(seed):
    pool = Pool(seed)
    pool.grow(100, links=0)
    for picks in pool.assign(Rule(3, 3), seed).chosen.values():
        judges = [judge for split in (TEST, VAL, TRAIN) for judge in sorted(pool.rows[id][2] for id in picks[split])]
        assert judges == sorted(judges)


def test_the_order_of_arrival_leaves_no_trace_but_the_seed_does():
    def by_fingerprint(seed):
        return {pool.rows[id][0]: split for id, split in placed(pool.assign(Rule(), seed)).items()}

    pool = Pool(0)
    pool.grow(200, links=0)
    first = by_fingerprint(0)
    pool.random.shuffle(pool.rows)
    assert by_fingerprint(0) == first != by_fingerprint(1)


@pytest.mark.parametrize("rule", [*RULES, Rule(0.2, 0.3, 9)])
def test_a_category_lacks_exactly_what_is_said(rule):
    pool = Pool(0)
    said = []
    while not said or said[-1]:
        pool.rows.append((len(said), "a", 2))
        pool.group.append(len(said))
        short = pool.assign(rule).short
        said.append(short["a"].lacking if short else 0)
    assert said == list(reversed(range(len(said))))
    assert len(said) > 1
