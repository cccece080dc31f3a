"""Hash search beside faiss, and feature search beside exact search, at sizes that no folder of photographs reaches.

Skewed hashes and features are drawn around those of the given photographs, so they crowd as real ones do.
"""

import argparse
import resource
import time
from pathlib import Path

import faiss
import numpy as np
from harness import hardware, photographs

from placesbuild.curate.feature_search import TRAINING_SAMPLE, FeatureIndex
from placesbuild.curate.hash_search import near_pairs
from placesbuild.formats.dataset import Sample
from placesbuild.formats.photos import Photos, list_photos
from placesbuild.formats.survey import survey
from placesbuild.imaging.refs import FileRef
from placesbuild.learn.copy_features import CopyFeatures
from placesbuild.learn.features import embed

_RADIUS = 6
_BLOCK = 50_000
_QUERIES = 2000


def _like(real: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each row is half a real one and half noise, with the real rows' mean and covariance."""
    random, mean = np.random.default_rng(seed), real.mean(axis=0)
    spread = np.linalg.cholesky(np.cov(real.T) + 1e-9 * np.eye(len(mean))).astype(np.float32)
    noise = random.standard_normal((count, len(mean)), np.float32) @ spread.T
    return mean + (real[random.integers(len(real), size=count)] - mean + noise) * np.float32(0.5**0.5)


def _hashes(photos: Photos, count: int, skewed: bool) -> np.ndarray:
    random = np.random.default_rng(0)
    hashes = random.integers(0, 2**64, count, np.uint64)
    if skewed:
        real = np.unpackbits(photos.hashes.view(np.uint8)).reshape(-1, 64)
        for start in range(0, count, _BLOCK):
            values = _like(real.astype(np.float32), min(_BLOCK, count - start), start)
            # Like a pHash, exactly half of the bits are set.
            bits = values > np.median(values, axis=1, keepdims=True)
            hashes[start : start + _BLOCK] = np.packbits(bits, axis=1).view(np.uint64).ravel()
    copies = count // 100
    flips = np.bitwise_or.reduce(np.uint64(1) << random.integers(0, 64, (copies, _RADIUS), np.uint64), axis=1)
    hashes[:copies] = hashes[-copies:] ^ flips
    return hashes


def hash_search(photos: Photos, count: int, with_faiss: bool) -> None:
    for skewed in (False, True):
        hashes = _hashes(photos, count, skewed)
        start = time.perf_counter()
        pairs = near_pairs(hashes, _RADIUS)
        ours = time.perf_counter() - start
        print(f"{count:,} {'skewed' if skewed else 'uniform'} hashes: {ours:.2f} s, {len(pairs):,} pairs", flush=True)
        if with_faiss:
            _faiss_search(hashes.view(np.uint8).reshape(-1, 8), ours, len(pairs))


def _faiss_search(codes: np.ndarray, ours: float, pairs: int) -> None:
    """Every exact setting is tried on a few queries, and the best on all."""
    trials = []
    for tables, bits, flips in ((3, 21, 2), (4, 16, 1), (7, 9, 0)):
        index, start = faiss.IndexBinaryMultiHash(64, tables, bits), time.perf_counter()
        index.nflip = flips
        index.add(codes)
        built = time.perf_counter()
        index.range_search(codes[:_QUERIES], _RADIUS + 1)
        trials.append((time.perf_counter() - built, built - start, f"{tables} tables of {bits} bits", index))
    _, building, name, index = min(trials)
    start = time.perf_counter()
    found = (len(index.range_search(codes, _RADIUS + 1)[2]) - len(codes)) // 2
    seconds = building + time.perf_counter() - start
    print(f"  faiss, {name}: {seconds:.1f} s, {seconds / ours:.1f}× our time; same count of pairs: {found == pairs}")


def feature_search(photos: Photos, count: int) -> None:
    real, random = embed(photos, CopyFeatures()), np.random.default_rng(0)
    blocks = [_like(real, min(_BLOCK, count - start), start) for start in range(0, count, _BLOCK)]
    # Each query is a copy of another row, from nearly equal to as far as a deep crop takes it.
    likeness, mean = random.uniform(0.5, 1, (_QUERIES, 1)).astype(np.float32), real.mean(axis=0)
    apart = np.sqrt(1 - likeness**2) * (blocks[0][:_QUERIES] - mean)
    queries = blocks[0][:_QUERIES] = mean + likeness * (blocks[-1][-_QUERIES:] - mean) + apart
    ids = np.array_split(np.arange(count), range(_BLOCK, count, _BLOCK))
    sample = np.concatenate(blocks[:2])[:TRAINING_SAMPLE]

    def filled(size: int) -> FeatureIndex:
        index = FeatureIndex.train(sample, size)
        for some, block in zip(ids, blocks, strict=True):
            index.add(some, block)
        return index

    start = time.perf_counter()
    index = filled(count)
    proposed = np.concatenate([index.propose(some, block) for some, block in zip(ids, blocks, strict=True)])
    print(f"{count:,} vectors: {time.perf_counter() - start:.0f} s, {len(proposed):,} proposals, {_peak()}")
    exact = filled(1)
    planted = {(query, count - _QUERIES + query) for query in range(_QUERIES)}
    by_exact = planted & set(map(tuple, exact.propose(ids[0][:_QUERIES], queries).tolist()))
    by_index = by_exact & set(map(tuple, proposed.tolist()))
    print(f"  of {_QUERIES:,} planted, exact search proposes {len(by_exact):,}; the index, {len(by_index):,} of those")
    others = blocks[0][_QUERIES : 2 * _QUERIES]
    recall = (index.neighbours(others, 5)[1] == exact.neighbours(others, 2)[1][:, 1:]).any(axis=1).mean()
    print(f"  unrelated nearest neighbours among the index's first 5: {recall:.1%}")


def _peak() -> str:
    return f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:,.0f} MB with the inputs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("search", choices=("hashes", "features"))
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--count", type=int, default=1_000_000)
    parser.add_argument("--no-faiss", action="store_true", help="skip the peer of the hash search")
    options = parser.parse_args()
    print(hardware())
    photos = survey(
        list_photos(Sample(FileRef(str(file.absolute())), str(file), "") for file in photographs(options.photographs))
    ).photos
    if options.search == "hashes":
        hash_search(photos, options.count, not options.no_faiss)
        print(_peak())
    else:
        feature_search(photos, options.count)


if __name__ == "__main__":
    main()
