"""Laying one picture over another, whatever crop, stretch, turn, mirror or tilt lies between them.

Keypoints fail on fog, sea and sand, and need a second pass for mirrors and a third for stretches. So a
coarse search tries every window of one picture against the middle of the other, as a few matrix products,
and gradient steps make the best guess exact.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from placesbuild.imaging.content import grey_content

Pixels = NDArray[np.float32]

PLATE_SIDE = 160
_COARSE_SIDE = 40
_FREQUENCIES = 8
# The middle of a picture is free of frames and of the black corners that a tilt leaves.
_MIDDLE = 0.8
# How much of one picture's side the other may show; above 1, they overlap only in part.
_SHARES = (1.12, 1.0, 0.9, 0.81, 0.73, 0.655, 0.58)
_SHIFT_STEP = 0.075  # of a window's side
_LEAST_COARSE_CORRELATION = 0.72
_GUESSES = 3
_REFINEMENTS = ((_COARSE_SIDE, 12, 0.55), (80, 8, 0.5))  # side, steps, and the least correlation to go on


def _windows() -> NDArray[np.float64]:
    """Start and length, as shares of a side."""
    rows = []
    for length in (_MIDDLE * share for share in _SHARES):
        steps = 2 * int(np.ceil((1 - length) / (2 * _SHIFT_STEP * length)))
        rows += [(start, length) for start in np.linspace(0, 1 - length, steps + 1)]
    return np.array(rows)


def _cosines(start: float, length: float) -> Pixels:
    """The matrix that takes a line of coarse pixels to the lowest frequencies of one window of it."""
    edges = np.clip((np.arange(_COARSE_SIDE + 1) / _COARSE_SIDE - start) / length, 0, 1)
    frequencies = np.arange(_FREQUENCIES)[:, None]
    integrals = edges * np.sinc(frequencies * edges) * np.where(frequencies, 1, np.sqrt(0.5))
    return np.diff(integrals).astype(np.float32)


_WINDOWS = _windows()
_WINDOW_COSINES = np.stack([_cosines(*window) for window in _WINDOWS], axis=1).reshape(-1, _COARSE_SIDE)
_MIDDLE_COSINES = _cosines((1 - _MIDDLE) / 2, _MIDDLE)
# Weighing by frequency keeps the broad light and shade, which similar scenes share, from deciding.
_WEIGHTS = np.minimum(np.hypot(*np.indices((_FREQUENCIES, _FREQUENCIES))), 5).astype(np.float32)
_SYMMETRIES = [(swap, flip_y, flip_x) for swap in (False, True) for flip_y in (1, -1) for flip_x in (1, -1)]
_SIGNS = np.array(
    [np.outer(y ** np.arange(_FREQUENCIES), x ** np.arange(_FREQUENCIES)) for _, y, x in _SYMMETRIES], np.float32
)


class Plate:
    """A picture's content as a grey square, with what the search derives from it."""

    def __init__(self, data: bytes) -> None:
        content = np.asarray(grey_content(data, PLATE_SIDE))
        self.detail = float(np.sqrt(content.size))
        """The side of a square with as many pixels as the content had."""
        self.pixels: Pixels = resized(content, PLATE_SIDE).astype(np.float32)
        self._textures: dict[int, Pixels] = {}

    def texture(self, side: int) -> Pixels:
        if side not in self._textures:
            band = band_pass(resized(self.pixels, side))
            # Evening out the contrast keeps bold lettering from steering the fit.
            contrast = np.sqrt(cv2.blur(band * band, (side // 5, side // 5)) + 4)
            self._textures[side] = np.asarray(band / contrast, np.float32)
        return self._textures[side]

    @cached_property
    def coarse(self) -> Pixels:
        small = resized(self.pixels, _COARSE_SIDE)
        return np.asarray(small - small.mean(), np.float32)

    @cached_property
    def middles(self) -> Pixels:
        """The weighted spectrum of the middle under each symmetry, as unit rows."""
        spectrum = _MIDDLE_COSINES @ self.coarse @ _MIDDLE_COSINES.T * _WEIGHTS
        turned = _SIGNS * np.stack([spectrum.T if swap else spectrum for swap, _, _ in _SYMMETRIES])
        return np.asarray(turned.reshape(len(_SYMMETRIES), -1) / (np.linalg.norm(spectrum) + 1e-6), np.float32)


class Overlay(NamedTuple):
    top: Plate
    bottom: Plate
    matrix: NDArray[np.float64]
    """3×3: from a point of `top` to the same point of `bottom`, each a square from 0 to 1."""

    def in_pixels(self, top_side: int, bottom_side: int) -> Pixels:
        return np.asarray((_to_pixels(bottom_side) @ self.matrix @ np.linalg.inv(_to_pixels(top_side)))[:2], np.float32)


def overlays(first: Plate, second: Plate) -> Iterator[Overlay]:
    """Yield the ways in which the two may lie on each other, likeliest first. Most pairs have none."""
    guesses = sorted([*_guesses(first, second), *_guesses(second, first)], key=lambda guess: -guess[0])
    for _, guess in guesses[:_GUESSES]:
        if overlay := _refine(guess):
            yield overlay


def resized(pixels: NDArray[np.generic], side: int) -> Pixels:
    method = cv2.INTER_AREA if min(pixels.shape) >= side else cv2.INTER_LINEAR
    return cv2.resize(pixels, (side, side), interpolation=method)  # type: ignore[return-value,arg-type]


def band_pass(pixels: Pixels) -> Pixels:
    """Edges and texture, without the noise above them or the light and shade below."""
    return cv2.GaussianBlur(pixels, (5, 5), 0.9) - cv2.GaussianBlur(pixels, (13, 13), 2.5)


def _guesses(top: Plate, bottom: Plate) -> Iterator[tuple[float, Overlay]]:
    count = len(_WINDOWS)
    by_frequency = _WINDOW_COSINES.reshape(_FREQUENCIES, count, _COARSE_SIDE)
    # Frequency down × frequency across × window down × window across.
    spectra = (by_frequency @ bottom.coarse)[:, None] @ by_frequency.transpose(0, 2, 1)
    spectra = spectra.reshape(_FREQUENCIES**2, count**2)
    products = (top.middles * _WEIGHTS.ravel()) @ spectra
    correlations = products / np.sqrt(_WEIGHTS.ravel() ** 2 @ np.square(spectra, out=spectra) + 1e-3)
    for symmetry, window in enumerate(correlations.argmax(axis=1)):
        if correlations[symmetry, window] >= _LEAST_COARSE_CORRELATION:
            swap, flip_y, flip_x = _SYMMETRIES[symmetry]
            (y, height), (x, width) = _WINDOWS[window // count], _WINDOWS[window % count]
            linear = np.diag([flip_x * width, flip_y * height])[:, :: -1 if swap else 1] / _MIDDLE
            matrix = np.eye(3)
            matrix[:2] = np.c_[linear, (x + width / 2, y + height / 2) - linear.sum(axis=1) / 2]
            yield float(correlations[symmetry, window]), Overlay(top, bottom, matrix)


def _refine(overlay: Overlay) -> Overlay | None:
    for side, steps, least in _REFINEMENTS:
        margin = side // 10
        inset = np.array([[1, 0, margin], [0, 1, margin], [0, 0, 1]])
        template = overlay.top.texture(side)[margin:-margin, margin:-margin]
        warp = (overlay.in_pixels(side, side) @ inset).astype(np.float32)
        stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, steps, 2e-3)
        try:
            correlation, fitted = cv2.findTransformECC(
                template,
                overlay.bottom.texture(side),
                warp,
                cv2.MOTION_AFFINE,
                stop,
                None,
                1,  # type: ignore[call-overload]
            )
        except cv2.error:  # It raises when its steps lead nowhere.
            return None
        if not correlation >= least:
            return None
        in_pixels = np.r_[fitted, [[0, 0, 1]]] @ np.linalg.inv(inset)
        overlay = overlay._replace(matrix=np.linalg.inv(_to_pixels(side)) @ in_pixels @ _to_pixels(side))
    return overlay


def _to_pixels(side: int) -> NDArray[np.float64]:
    return np.array([[side, 0, -0.5], [0, side, -0.5], [0, 0, 1]])
