import random

from placesbuild.imaging.measurement import Measurement
from placesbuild.workspace.rules import Candidate, Opinion, PoolImage, decide


def image(number, side, categories="a", opinions=None, found_in=None):
    measurement = Measurement(bytes([number]), "JPEG", 1, side, side, 0, 255, 0.0)
    candidates = [Candidate(number, ord(name), name, f"{number}", None) for name in categories]
    return PoolImage(measurement, side * side, found_in, candidates, opinions or {})


def judged(group, *pairs):
    matches = {number: {other for pair in pairs if number in pair for other in pair} - {number} for number in group}
    return {(candidate.origin_id, candidate.category): verdict for candidate, verdict in decide(group, matches, 200)}


def kept(verdicts):
    return {key for key, verdict in verdicts.items() if verdict.status == "kept"}


def test_the_ends_of_a_chain_are_both_kept():
    assert kept(judged({1: image(1, 500), 2: image(2, 300), 3: image(3, 400)}, (1, 2), (2, 3))) == {(1, "a"), (3, "a")}


def test_a_conflict_goes_to_the_label_that_a_person_confirmed():
    group = {1: image(1, 500, "a"), 2: image(2, 300, "b")}
    assert judged(group, (1, 2))[2, "b"][:2] == ("duplicate", "label conflict")
    group[2] = image(2, 300, "b", {ord("b"): [Opinion("person", True, "")]})
    assert kept(judged(group, (1, 2))) == {(2, "b")}


def test_a_rejected_photograph_does_not_come_back_as_its_copy():
    opinions = {ord("a"): [Opinion("model", True, ""), Opinion("person", False, "no")]}
    verdicts = judged({1: image(1, 300, "a", opinions), 2: image(2, 500)}, (1, 2))
    assert {verdict[:3] for verdict in verdicts.values()} == {("rejected", "no", "person")}


def test_a_benchmarks_photograph_takes_its_whole_group_out():
    group = {1: image(1, 500), 2: image(2, 300, found_in="sun"), 3: image(3, 400)}
    assert {verdict.reason for verdict in judged(group, (1, 2), (1, 3)).values()} == {"also in sun"}


def test_random_groups_keep_no_two_copies_and_drop_nothing_unmatched_in_any_order():
    chance = random.Random(0)
    for _ in range(300):
        numbers = list(range(chance.randint(1, 8)))
        group = {n: image(n, chance.choice([150, 300, 400]), chance.choice(["a", "b", "ab"])) for n in numbers}
        pairs = [(a, b) for a in numbers for b in range(a) if chance.random() < 0.4]
        verdicts = judged(group, *pairs)
        keepers = [number for number, _ in kept(verdicts)]
        assert len(keepers) == len(set(keepers))
        assert not any(a in keepers and b in keepers for a, b in pairs)
        for (number, _), verdict in verdicts.items():
            if verdict.status == "duplicate":
                assert verdict.copy_of in keepers
                assert (
                    number == verdict.copy_of or (max(number, verdict.copy_of), min(number, verdict.copy_of)) in pairs
                )
                assert group[verdict.copy_of].received_pixels >= group[number].received_pixels
        assert judged({n: group[n] for n in chance.sample(numbers, len(numbers))}, *pairs) == verdicts
