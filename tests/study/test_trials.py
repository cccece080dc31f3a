import tracemalloc
from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from placesbuild.learn.features import unit_rows
from placesbuild.study import pairs
from placesbuild.study.contributions import gain
from placesbuild.study.diversity import compare_features
from placesbuild.study.findings import compare
from placesbuild.study.pairs import AllPairs, NearestPairs, nearest_neighbours
from placesbuild.study.spread import coverage, vendi_score
from placesbuild.study.trials import Trial, Wins, contest


def cloud(random, size, spread=1.0):
    """Like real features: clusters, a common direction, and typical images that are close to many others."""
    centres = np.random.default_rng(0).standard_normal((8, 32)) * 0.7
    noise = centres[random.integers(0, 8, size)] + random.standard_normal((size, 32))
    return unit_rows(1 + spread * noise * random.lognormal(0, 0.3, (size, 1)))


def nearest_distances(features):
    return (squareform(pdist(features, "cosine")) + 9 * np.eye(len(features))).min(axis=1)


@pytest.mark.parametrize("k", [1, 4])
def test_exact_chances_agree_with_simulated_trials(k):
    random = np.random.default_rng(1)
    datasets = [cloud(random, size, spread) for size, spread in ((40, 0.9), (90, 1.0), (25, 1.2))]
    exact, _ = compare_features(datasets, k, random)
    for wins, distances in (
        (exact.random_pairs, lambda x: pdist(x, "cosine")),
        (exact.nearest_pairs, nearest_distances),
    ):
        shown = np.array([random.choice(distances(some), (200_000, k)).min(axis=1) for some in datasets])
        assert wins.chance == pytest.approx(np.bincount(shown.argmin(axis=0)) / 200_000, abs=0.004)
        assert wins.chance.sum() == pytest.approx(1, abs=1e-9)


def test_ties_are_split_evenly_among_the_tied_pairs():
    corners = unit_rows(np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0]], np.float32))
    datasets = [corners[[0, 1, 2, 3]], corners[[0, 0, 1, 3]]]
    first, second = (pdist(some, "cosine").round(4) for some in datasets)
    shares = [(np.array(shown) == min(shown)) for shown in product(first, first, second, second)]
    expected = np.mean([tied[:2].sum() / tied.sum() for tied in shares])
    assert Trial([AllPairs(some) for some in datasets], 2).chance[0] == pytest.approx(expected, abs=1e-9)


def test_identical_datasets_give_one_in_n():
    features = cloud(np.random.default_rng(2), 30)
    result, _ = compare_features([features] * 4, 4, np.random.default_rng(0))
    for wins in result[:3]:
        assert wins.chance == pytest.approx([0.25] * 4, abs=1e-9)


def test_datasets_that_do_not_overlap_still_have_intervals():
    random = np.random.default_rng(3)
    wins = contest([AllPairs(cloud(random, 10, spread)) for spread in (0.01, 5)], 4, 10)
    assert wins.estimate(0).value == pytest.approx(1)
    assert 0.5 < wins.estimate(0).low < 0.9


def test_intervals_of_random_thirds_cover_the_truth():
    random = np.random.default_rng(4)
    pool = cloud(random, 180)
    covered, differences = [], []
    for _ in range(100):
        result, _ = compare_features(np.split(random.permutation(pool), 3), 4, random)
        covered += [[wins.estimate(n).low <= 1 / 3 <= wins.estimate(n).high for wins in result[:2]] for n in range(3)]
        differences += [[wins.order(0, 1) != 0 for wins in result[:2]]]
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.04)
    assert np.mean(differences) < 0.1


def test_density_grows_with_size_and_density_at_equal_size_does_not():
    random = np.random.default_rng(5)
    results = [compare_features([cloud(random, 1000), cloud(random, 100)], 4, random)[0] for _ in range(10)]
    assert np.mean([result.nearest_pairs.chance[0] for result in results]) > 0.62
    assert np.mean([result.nearest_pairs_equal_size.chance[0] for result in results]) == pytest.approx(0.5, abs=0.07)


def test_a_large_category_is_measured_in_blocks_with_the_same_result(monkeypatch):
    random = np.random.default_rng(6)
    datasets = [cloud(random, 3000), cloud(random, 50)]
    monkeypatch.setattr(pairs, "_BLOCK_CELLS", 10**7)
    whole = contest([AllPairs(some) for some in datasets], 4, 50)
    monkeypatch.setattr(pairs, "_BLOCK_CELLS", 10**5)
    tracemalloc.start()
    blocks = contest([AllPairs(some) for some in datasets], 4, 50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 3000**2
    assert blocks.chance == pytest.approx(whole.chance, abs=1e-6)
    assert blocks.covariance == pytest.approx(whole.covariance, rel=1e-3)
    found = nearest_neighbours(datasets[0][:500])
    assert found.distance == pytest.approx(nearest_distances(datasets[0][:500]), abs=1e-5)
    assert NearestPairs(found).counts.sum() == 500


def test_the_variance_of_a_gain_is_that_between_samples():
    random = np.random.default_rng(7)
    gains = [gain(cloud(random, 60), cloud(random, 30), 4) for _ in range(100)]
    chances = [wins.chance[0] for wins in gains]
    assert np.mean(chances) == pytest.approx(0.5, abs=0.015)
    assert np.sqrt(np.mean([wins.covariance[0, 0] for wins in gains])) == pytest.approx(np.std(chances), rel=0.3)


def test_vendi_counts_different_images():
    assert vendi_score(np.eye(7, dtype=np.float32)[np.arange(21) % 7]) == pytest.approx(7, abs=1e-3)
    assert vendi_score(unit_rows(np.ones((5, 3), np.float32))) == pytest.approx(1, abs=1e-3)


def test_coverage_is_the_share_of_the_modes_that_the_other_has():
    random = np.random.default_rng(8)
    both, one = (unit_rows(np.eye(9)[np.arange(300) % n] + 0.05 * random.standard_normal((300, 9))) for n in (2, 1))
    assert coverage(both, one) == pytest.approx(0.5, abs=0.03)
    assert coverage(one, both) > 0.75


@pytest.mark.parametrize(
    ("chances", "verdict", "text"),
    [
        ((0.3, 0.4), "agreed", "a is more diverse than b, by every judge."),
        ((0.3, 0.7), "disputed", "The judges disagree: a is more diverse than b by x, and the reverse by y."),
        ((0.7, 0.5), "partial", "Not settled: b is more diverse than a by x, but y cannot tell."),
        ((0.49, 0.51), "undecided", "No judge can tell whether a or b is more diverse."),
    ],
)
def test_a_ranking_is_a_finding_only_where_judges_agree(chances, verdict, text):
    covariance = 0.02**2 * np.array([[1, -1], [-1, 1]])
    judges = {name: Wins(np.array([p, 1 - p]), covariance, 100) for name, p in zip("xy", chances, strict=True)}
    (finding,) = compare("diversity", ["a", "b"], judges)
    assert (finding.verdict, finding.text) == (verdict, text)
