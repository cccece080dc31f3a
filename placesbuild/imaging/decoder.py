"""The one decoder: bytes of any common format to upright, opaque, 8-bit pixels."""

import io
import warnings
from typing import Literal, NamedTuple

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from placesbuild.imaging.measurement import EXTENSIONS, MAX_PIXELS, UnreadableImage

Mode = Literal["RGB", "L"]
Pixels = NDArray[np.uint8]

_JPEG_START = b"\xff\xd8\xff"
_JPEG_SCAN = b"\xff\xda\x00"
_JPEG_END = b"\xff\xd9"
_EXIF_ORIENTATION = 0x0112
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# We apply our own pixel limit, and damaged metadata is no reason to print anything.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")


class Decoded(NamedTuple):
    pixels: Pixels
    """Height × width, and × 3 in colour. They may be read-only."""
    format: str
    width: int
    """Of the upright image at full size, as `height` is; `pixels` may be fewer."""
    height: int
    turned: bool
    """Whether the file's pixels had to be turned or mirrored to stand upright."""

    @property
    def image(self) -> Image.Image:
        return Image.fromarray(self.pixels)

    @property
    def extent(self) -> tuple[float, float]:
        """The picture's size within `pixels`: one decoded at reduced scale ends in a part of a pixel."""
        rows, columns = self.pixels.shape[:2]
        scale = round(min(self.width, self.height) / min(rows, columns))
        return (columns, rows) if self.turned else (min(self.width / scale, columns), min(self.height / scale, rows))


def decode(data: bytes, mode: Mode = "RGB", at_least: int | None = None) -> Decoded:
    """Decode by content, or raise UnreadableImage.

    With `at_least`, a JPEG is decoded at the smallest of 1/8, 1/4 and 1/2 scale that leaves both sides
    that long, which is several times as fast.
    """
    if not data:
        raise UnreadableImage("empty file")
    try:
        stored = _plain_jpeg(data, mode, at_least) if data.startswith(_JPEG_START) else None
        pixels, format, size, orientation = stored or _any_format(data, mode, at_least)
    except UnidentifiedImageError:
        raise UnreadableImage("not an image") from None
    except Image.DecompressionBombError:
        raise UnreadableImage("too many pixels") from None
    except (UnreadableImage, MemoryError):
        raise
    except Exception as error:  # Pillow's plugins raise nearly every kind of error on damaged files.
        raise UnreadableImage("truncated image" if "truncated" in str(error) else "damaged image") from None
    if orientation not in _TO_UPRIGHT:
        return Decoded(pixels, format, *size, False)
    width, height = size[::-1] if orientation >= 5 else size
    upright = np.asarray(Image.fromarray(pixels).transpose(_TO_UPRIGHT[orientation]))
    return Decoded(upright, format, width, height, True)


_Stored = tuple[Pixels, str, tuple[int, int], int]


def _plain_jpeg(data: bytes, mode: Mode, at_least: int | None) -> _Stored | None:
    """Decode an ordinary JPEG; None leaves an odd one to Pillow.

    Pillow hides libjpeg's warnings, so it cannot tell a file that lacks only its end marker from half a
    picture that has one.
    """
    whole = data if data.endswith(_JPEG_END) else data + _JPEG_END
    try:
        height, width, colours, _ = simplejpeg.decode_jpeg_header(whole)
        _check_pixels(width, height)
        if colours not in ("YCbCr", "Gray"):
            return None
        shorter = min(width, height)
        scale = next((n for n in (8, 4, 2) if at_least and shorter >= n * at_least), 1)
        pixels = simplejpeg.decode_jpeg(
            whole,
            colorspace="GRAY" if mode == "L" else "RGB",
            min_width=-(-width // scale),
            min_height=-(-height // scale),
        )
    except (ValueError, KeyError) as error:
        if "premature end" in str(error).lower():
            raise UnreadableImage("truncated image") from None
        return None
    has_exif = data.find(b"Exif\0\0", 0, data.find(_JPEG_SCAN)) >= 0
    orientation = _orientation(Image.open(io.BytesIO(whole))) if has_exif else 1
    return pixels[..., 0] if mode == "L" else pixels, "JPEG", (width, height), orientation


def _any_format(data: bytes, mode: Mode, at_least: int | None) -> _Stored:
    # Naming the formats keeps Pillow from handing web bytes to outside programs such as Ghostscript.
    image = Image.open(io.BytesIO(data), formats=list(EXTENSIONS))
    _check_pixels(*image.size)
    format = "JPEG" if image.format == "MPO" else str(image.format)
    drafted = image.size
    if at_least and format == "JPEG":
        image.draft(mode, (at_least, at_least))
    image.load()
    # Pillow stands a TIFF upright as it loads it, and drops the tag.
    size = drafted if format == "JPEG" else image.size
    return np.asarray(_opaque(_eight_bit(image)).convert(mode)), format, size, _orientation(image)


def _check_pixels(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableImage("too many pixels")


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(_EXIF_ORIENTATION, 1))
    except Exception:  # The pixels are good, and viewers show such a file as it is stored.
        return 1


def _eight_bit(image: Image.Image) -> Image.Image:
    """Scale deep grey images, which `convert` would clip to white."""
    if not image.mode.startswith(("I", "F")):
        return image
    levels = np.asarray(image, dtype=np.float32)
    if image.mode.startswith("I"):
        white = max(65535.0, float(levels.max()))
    else:
        white = 1.0 if levels.max() <= 1 else max(255.0, float(levels.max()))
    return Image.fromarray((levels.clip(0) * (255 / white)).round().astype(np.uint8))


def _opaque(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
