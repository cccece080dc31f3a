"""Every pair of 64-bit hashes within a Hamming radius, found by sorting.

Cut the bits into `radius + k` blocks. Two hashes within the radius agree on at least `k` of them, so sorting
on each choice of `k` blocks brings every such pair together at least once.
"""

import math
from functools import partial
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from placesbuild.parallel import parallel_map

Hashes = NDArray[np.uint64]
Pairs = NDArray[np.int64]
"""Two columns."""

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_FILTER_BITS = 24
# Real hashes crowd together, as if each bit held this much information.
_BIT_ENTROPY = 0.85
_COMPARISONS_PER_SORTED_HASH = 2.5  # that take the same time
_CHUNK = 2**16  # hashes whose comparisons fit in the processor's cache


def near_pairs(hashes: Hashes, radius: int, *, first: int | None = None, enough: int | None = None) -> Pairs:
    """Each pair of positions `i < j` once, in no particular order.

    With `first`, only pairs with `i` below it. With `enough`, a hash stops looking once it has that many
    partners, which keeps a crowd of copies from taking quadratic time; for the others it stays exact.
    """
    first = len(hashes) if first is None else first
    agreeing = min(range(1, 6), key=lambda count: _cost(len(hashes), first, radius, count))
    # Neighbouring bits of a pHash are correlated, so each block takes bits from all over it.
    blocks = [sum(1 << bit for bit in range(start, 64, radius + agreeing)) for start in range(radius + agreeing)]
    search = partial(_search, hashes, radius, first, enough, blocks)
    return np.concatenate(list(parallel_map(search, combinations(range(len(blocks)), agreeing), "threads")))


def _cost(count: int, first: int, radius: int, agreeing: int) -> float:
    key_bits = 64 * agreeing / (radius + agreeing)
    comparisons = first * (count - first / 2) / 2 ** (_BIT_ENTROPY * key_bits)
    return math.comb(radius + agreeing, agreeing) * (10_000 + count + comparisons / _COMPARISONS_PER_SORTED_HASH)


def _search(
    hashes: Hashes, radius: int, first: int, enough: int | None, blocks: list[int], chosen: tuple[int, ...]
) -> Pairs:
    mask = np.uint64(sum(blocks[block] for block in chosen))
    keys, position_mask = _sorted_keys(hashes, mask, first)
    found = [np.empty((0, 2), np.int64)]
    start = 0
    while start < len(keys):
        last_key = keys[min(start + _CHUNK, len(keys)) - 1] | position_mask
        end = int(np.searchsorted(keys, last_key, side="right"))
        found += _compare_within_buckets(hashes, keys[start:end], position_mask, radius, first, enough)
        start = end
    pairs = np.concatenate(found)
    # A close pair turns up under many choices; it belongs to the one made of its first agreeing blocks.
    differences = hashes[pairs[:, 0]] ^ hashes[pairs[:, 1]]
    ours = differences & mask == 0
    for block in set(range(chosen[-1])) - set(chosen):
        ours &= differences & np.uint64(blocks[block]) != 0
    return pairs[ours]  # type: ignore[no-any-return]


def _sorted_keys(hashes: Hashes, mask: np.uint64, first: int) -> tuple[Hashes, np.uint64]:
    """A bucket in the high bits and a position in the low ones: plain sorting is far quicker than argsort."""
    keys = hashes & mask
    keys *= _MIXER
    position_mask = np.uint64(2 ** len(hashes).bit_length() - 1)
    if 8 * first < len(hashes):
        slots = (keys >> np.uint64(64 - _FILTER_BITS)).view(np.int64)
        wanted = np.zeros(2**_FILTER_BITS, bool)
        wanted[slots[:first]] = True
        positions = np.flatnonzero(wanted[slots]).view(np.uint64)
        keys = keys[positions]
    else:
        positions = np.arange(len(hashes), dtype=np.uint64)
    keys &= ~position_mask
    keys |= positions
    keys.sort()
    return keys, position_mask


def _compare_within_buckets(
    hashes: Hashes, keys: Hashes, position_mask: np.uint64, radius: int, first: int, enough: int | None
) -> list[Pairs]:
    """Compare each hash with the next in its bucket, then with the one after, until no bucket is that long."""
    continues = np.append(keys[1:] ^ keys[:-1] <= position_mask, False)
    crowded = continues | np.roll(continues, 1)
    positions, continues = (keys[crowded] & position_mask).view(np.int64), continues[crowded]
    values = hashes[positions]
    partners = np.zeros(len(values), np.int32)
    left = np.flatnonzero(continues & (positions < first))
    own, right, found = values[left], left + 1, []
    distance = 1
    while len(right):
        near = np.flatnonzero(np.bitwise_count(own ^ values[right]) <= radius)
        going_on = continues[right]
        if len(near):
            found.append(np.stack([positions[right[near] - distance], positions[right[near]]], axis=1))
            if enough:
                partners[right[near] - distance] += 1
                going_on[near] &= partners[right[near] - distance] < enough
        still = np.flatnonzero(going_on)
        own, right, distance = own[still], right[still] + 1, distance + 1
    return found
