"""Measuring images: one reduced decode gives the size, the perceptual hash and the blankness."""

import hashlib
from collections.abc import Iterable

import numpy as np
from PIL import Image

from placesbuild.imaging.decoder import decode
from placesbuild.imaging.measurement import Measurement, UnreadableImage

_SIDE = 32
# From this size the hash is within a third of a bit of a full decode's, on average.
_LEAST_DECODED = 44
# The eight lowest frequencies of the DCT-II: all that pHash keeps.
_COSINES = np.cos(np.pi * np.outer(np.arange(8), 2 * np.arange(_SIDE) + 1) / (2 * _SIDE))


def measure_all(files: Iterable[bytes | str]) -> list[Measurement | str]:
    """Measure each file, or give the reason why it cannot be. A reason in `files` passes through.

    Only one file is held at a time; the arithmetic is done on all thumbnails at once.
    """
    headers: list[tuple[bytes, str, int, int, int] | str] = []
    thumbnails = bytearray()
    for data in files:
        try:
            if isinstance(data, str):
                raise UnreadableImage(data)
            decoded = decode(data, "L", at_least=_LEAST_DECODED)
        except UnreadableImage as reason:
            headers.append(str(reason))
            continue
        thumbnails += decoded.image.resize((_SIDE, _SIDE), Image.Resampling.LANCZOS, (0, 0, *decoded.extent)).tobytes()
        headers.append((hashlib.sha256(data).digest(), decoded.format, len(data), decoded.width, decoded.height))
    looks = iter(_describe(thumbnails) if thumbnails else ())
    return [header if isinstance(header, str) else Measurement(*header, *next(looks)) for header in headers]


def measure(data: bytes) -> Measurement:
    (result,) = measure_all([data])
    if isinstance(result, str):
        raise UnreadableImage(result)
    return result


def _describe(thumbnails: bytearray) -> Iterable[tuple[int, int, float]]:
    grey = np.frombuffer(thumbnails, np.uint8).reshape(-1, _SIDE * _SIDE)
    # Rounding removes arithmetic noise, which would set the bits of a symmetric picture at random.
    spectrum = (_COSINES @ grey.reshape(-1, _SIDE, _SIDE) @ _COSINES.T).reshape(-1, 64).round(6)
    bits = spectrum > np.median(spectrum, axis=1, keepdims=True)
    hashes = np.packbits(bits, axis=1).view(">i8").ravel()
    ordered = np.sort(grey, axis=1, kind="stable").astype(np.int16)
    flatness = (np.abs(ordered - ordered[:, [_SIDE * _SIDE // 2]]) <= 1).mean(axis=1)
    contrast = ordered[:, -1] - ordered[:, 0]
    return zip(hashes.tolist(), contrast.tolist(), flatness.tolist(), strict=True)
