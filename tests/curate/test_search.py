import numpy as np
import pytest

from placesbuild.curate import feature_search, hash_search
from placesbuild.curate.feature_search import FeatureIndex
from placesbuild.curate.hash_search import near_pairs


def crowded_hashes(random, count):
    """Near copies of a few hashes, with equal ones among them, and some bits that never vary."""
    centres = random.integers(0, 2**64, max(1, count // 6), np.uint64) & random.choice(
        [np.uint64(2**64 - 1), np.uint64(2**40 - 1)]
    )
    flips = np.packbits(random.random((count, 64)) < random.uniform(0, 0.08, (count, 1)), axis=1).view(np.uint64)
    return random.choice(centres, count) ^ flips.ravel()


def brute_force(hashes, radius):
    return {
        tuple(pair) for pair in np.argwhere(np.triu(np.bitwise_count(hashes[:, None] ^ hashes) <= radius, 1)).tolist()
    }


@pytest.mark.parametrize("agreeing", [1, 2, 3, 4])
def test_hash_search_is_exact(monkeypatch, agreeing):
    monkeypatch.setattr(hash_search, "_cost", lambda *arguments: arguments[-1] != agreeing)
    monkeypatch.setattr(hash_search, "_CHUNK", 100)
    random = np.random.default_rng(agreeing)
    for count, radius, first in [
        (0, 6, None),
        (1, 6, None),
        (700, 6, None),
        (512, 0, None),
        (600, 3, 250),
        (900, 4, 40),
    ]:
        hashes = crowded_hashes(random, count)
        found = sorted(map(tuple, near_pairs(hashes, radius, first=first).tolist()))
        assert found == sorted(pair for pair in brute_force(hashes, radius) if first is None or pair[0] < first)
        assert found or count < 2


def test_a_crowd_of_copies_gives_linearly_many_pairs_and_hides_no_other():
    random = np.random.default_rng(0)
    others = crowded_hashes(random, 300)
    crowd = np.uint64(0x0123456789ABCDEF) ^ (np.uint64(1) << random.integers(0, 64, 10_000, np.uint64))
    pairs = near_pairs(np.r_[crowd, others], 6, enough=20)
    assert len(pairs) < 40 * len(crowd) and set(range(len(crowd))) <= set(pairs.ravel().tolist())
    assert {tuple(pair) for pair in (pairs[pairs[:, 0] >= len(crowd)] - len(crowd)).tolist()} == brute_force(others, 6)


@pytest.mark.parametrize("exact", [True, False])
def test_feature_search_proposes_planted_copies_also_after_saving(monkeypatch, tmp_path, exact):
    monkeypatch.setattr(feature_search, "_LARGEST_EXACT_INDEX", 10_000 if exact else 100)
    random = np.random.default_rng(0)
    vectors = random.normal(size=(3000, 288)).astype(np.float32) * np.linspace(3, 0.2, 288, dtype=np.float32)
    vectors[:100] = vectors[100:200] + 0.8 * vectors[:100]
    ids = np.arange(3000) + 7
    index = FeatureIndex.train(vectors, len(vectors))
    index.add(ids[:50], vectors[:50])
    index.save(tmp_path / "index")
    index = FeatureIndex.load(tmp_path / "index")
    index.add(ids[50:], vectors[50:])
    proposed = set(map(tuple, index.propose(ids, vectors).tolist()))
    assert {(id, id + 100) for id in ids[:100].tolist()} <= proposed and len(proposed) < 1500
