"""The pixel check, which alone decides that two images are one photograph."""

from functools import lru_cache

import cv2
import numpy as np

from placesbuild.curate.alignment import PLATE_SIDE, Overlay, Pixels, Plate, band_pass, overlays, resized
from placesbuild.imaging.measurement import UnreadableImage
from placesbuild.imaging.refs import ImageRef

_BLOCKS = 7  # along a side
# Shares of the blocks. A watermark or a caption may spoil some. More must agree than a watermark or a
# frame covers, so that two photographs which only share one are not joined.
_SPOILED_SHARE = 0.3
_AGREEING_SHARE = 0.36
_CELLS = 3  # along a block's side
_CONTRADICTED_SHARE = 0.12
_LEAST_OVERLAP = 0.5
_FLAT_BLOCK = 0.8  # grey levels, root mean square


def score_pairs(pairs: list[tuple[ImageRef, ImageRef]], enough: float) -> list[float | None]:
    """A worker's batch. None where a file cannot be read."""
    cv2.setNumThreads(0)  # The parallel map already has every core busy.
    plate = lru_cache(maxsize=64)(lambda ref: Plate(ref.read()))
    scores: list[float | None] = []
    for first, second in pairs:
        try:
            scores.append(score(plate(first), plate(second), enough))
        except (OSError, UnreadableImage):
            scores.append(None)
    return scores


def score(first: Plate, second: Plate, enough: float) -> float:
    """How well the detail of two pictures agrees where they overlap, up to 1. The search ends at `enough`."""
    best = _agreement(Overlay(first, second, np.eye(3))) if _alike_as_they_lie(first, second) else 0.0
    for overlay in overlays(first, second) if best < enough else ():
        if (best := max(best, _agreement(overlay))) >= enough:
            break
    return best


def _alike_as_they_lie(first: Plate, second: Plate) -> bool:
    return bool(first.middles[0] @ second.middles[0] > 0.9)


def _agreement(overlay: Overlay) -> float:
    top, bottom, matrix = overlay
    stretches = np.linalg.svd(matrix[:2, :2], compute_uv=False)
    if stretches[1] < 0.4 or stretches[0] > 1.6:
        return 0.0
    # Compare at the resolution of the poorer picture, since the other's finer detail has no counterpart.
    scale = float(np.sqrt(stretches.prod()))
    cell = max(2, int(min(top.detail, min(bottom.detail, PLATE_SIDE) * scale, PLATE_SIDE) / (_CELLS * _BLOCKS)))
    side = cell * _CELLS * _BLOCKS
    bottom_side = min(PLATE_SIDE, round(side / scale))
    warp, flags = overlay.in_pixels(side, bottom_side), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    upper = resized(top.pixels, side)
    source = resized(bottom.pixels, bottom_side)
    lower: Pixels = cv2.warpAffine(source, warp, (side, side), None, flags, cv2.BORDER_REPLICATE)  # type: ignore[assignment]
    covered = _block_means(cv2.warpAffine(np.ones_like(source), warp, (side, side), None, flags)) > 0.8  # type: ignore[arg-type]
    if covered.mean() < _LEAST_OVERLAP:
        return 0.0
    a, b = band_pass(upper), band_pass(lower)
    cells = [resized(product, _CELLS * _BLOCKS) for product in (a * a, b * b, a * b)]
    if _contradicted(*(sums[covered.repeat(_CELLS, 0).repeat(_CELLS, 1)] for sums in cells)):
        return 0.0
    energy_a, energy_b, shared = (_block_means(sums)[covered] for sums in cells)
    correlations = np.sort(shared / np.sqrt(energy_a * energy_b + 1e-5))[::-1]
    textured = np.count_nonzero(np.maximum(energy_a, energy_b) > _FLAT_BLOCK**2)
    needed = max(_AGREEING_SHARE * len(correlations), textured - _SPOILED_SHARE * len(correlations))
    detail = float(correlations[int(needed)])
    return max(detail, _plain_agreement(upper, lower)) if textured < needed or detail > 0.6 else detail


def _contradicted(energy_a: Pixels, energy_b: Pixels, shared: Pixels) -> bool:
    """Whether the two show different things in one place, as two photographs in one ornate frame do.

    Lettering adds texture to one picture and leaves the other's faint by comparison, so it seldom counts.
    """
    weaker, stronger = np.minimum(energy_a, energy_b), np.maximum(energy_a, energy_b)
    textured = weaker > _FLAT_BLOCK**2
    differing = textured & (stronger < 30 * weaker) & (shared < 0.5 * np.sqrt(weaker * stronger))
    return bool(differing.sum() > _CONTRADICTED_SHARE * textured.sum())


def _plain_agreement(upper: Pixels, lower: Pixels) -> float:
    """Where compression has wiped out faint texture, pictures can still match by differing nowhere."""
    a, b = (resized(pixels, 48)[2:-2, 2:-2].ravel() for pixels in (upper, lower))
    a, b = a - a.mean(), b - b.mean()
    gain = float(a @ b / (b @ b + 1e-6))
    worst = float(np.abs(a - gain * b).max())
    return max(0.0, 1 - worst / (np.ptp(a) + 1e-6) * 3) if 0.5 < gain < 2 else 0.0


def _block_means(pixels: Pixels) -> Pixels:
    return resized(pixels, _BLOCKS)
