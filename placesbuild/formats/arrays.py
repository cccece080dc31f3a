"""Pixel arrays as image files."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray


def portable_map(pixels: bytes, width: int, height: int, channels: int) -> bytes:
    """A PGM or PPM file, which is the 8-bit pixels behind a short header."""
    return b"P%d %d %d 255\n" % (5 if channels == 1 else 6, width, height) + pixels


def encode_array(pixels: "NDArray[Any]", black: float, white: float) -> bytes:
    """Encode grey, RGB or RGBA pixels, with the channels first or last. Transparency goes on white."""
    import numpy as np

    if pixels.ndim == 2:
        pixels = pixels[..., None]
    elif pixels.shape[2] not in (1, 3, 4):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.dtype != np.uint8 or pixels.shape[2] == 4:
        levels = np.nan_to_num((pixels.astype(np.float32) - black) / (white - black)).clip(0, 1)
        if levels.shape[2] == 4:
            levels = 1 - levels[..., 3:] * (1 - levels[..., :3])
        pixels = (levels * 255).round().astype(np.uint8)
    height, width, channels = pixels.shape
    return portable_map(pixels.tobytes(), width, height, channels)
