"""Choosing one view of all the datasets, so that a judge compares what they show and not how they were saved."""

from collections.abc import Sequence

import numpy as np

from placesbuild.formats.photos import Photos
from placesbuild.imaging.decoder import decode
from placesbuild.imaging.measurement import UnreadableImage
from placesbuild.imaging.refs import ImageRef, read_all
from placesbuild.learn.extractors import FINEST_DETAIL, EvenView
from placesbuild.parallel import batches, parallel_map
from placesbuild.study.settings import Colour

# A tenth of one dataset is allowed to be coarser or greyer than the rest.
_TOLERATED = 0.1
_COARSEST_DETAIL = 14
_MOST_ENLARGEMENT = 1.25
_SAMPLE = 200
_GREY_SPREAD = 3  # levels between channels: what JPEG noise can give a grey pixel


def even_view(datasets: Sequence[Photos], colour: Colour = "auto") -> EvenView:
    """As much detail as the coarsest dataset has, and no colour if the datasets differ in how many are grey."""
    coarsest = min(np.quantile(some.shorter_sides, _TOLERATED) for some in datasets)
    # Few steps, so that most comparisons meet features that are already in the cache.
    detail = FINEST_DETAIL
    while detail > max(coarsest * _MOST_ENLARGEMENT, _COARSEST_DETAIL):
        detail //= 2
    if colour != "auto":
        return EvenView(detail, colour == "grey")
    shares = [_grey_share(some) for some in datasets]
    return EvenView(detail, max(shares) - min(shares) > _TOLERATED)


def _grey_share(photos: Photos) -> float:
    sample = photos[photos.fingerprints.argsort()[:_SAMPLE]]
    return sum(parallel_map(_count_grey, batches(sample.refs(), 25), "threads")) / len(sample)


def _count_grey(refs: list[ImageRef]) -> int:
    return sum(_is_grey(data) for data in read_all(refs) if isinstance(data, bytes))


def _is_grey(data: bytes) -> bool:
    try:
        pixels = np.asarray(decode(data, at_least=16).image.resize((16, 16)))
    except UnreadableImage:
        return False  # Computing its features will say what is wrong with it.
    return bool(np.ptp(pixels, axis=2).max() <= _GREY_SPREAD)
