import io
import random
import struct
import zlib

import imagehash
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from placesbuild.imaging.decoder import decode
from placesbuild.imaging.measure import measure, measure_all
from placesbuild.imaging.measurement import UnreadableImage, phash_text
from tests.support import encoded, picture

PHOTO = picture(0)


def difference(first, second):
    return np.abs(np.asarray(first, float) - np.asarray(second, float)).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP", "WEBP", "AVIF", "TIFF", "PPM"])
def test_formats_are_read_by_content(format):
    decoded = decode(encoded(PHOTO, format))
    assert (decoded.format, decoded.width, decoded.height, decoded.image.mode) == (format, 320, 240, "RGB")
    assert difference(decoded.image, PHOTO) < 8


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_undone(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(PHOTO, format, exif=exif.tobytes())
    plain = PHOTO.copy()
    plain.info["exif"] = exif.tobytes()
    upright, decoded = ImageOps.exif_transpose(plain), decode(data)
    assert (decoded.width, decoded.height) == upright.size == measure(data)[3:5]
    assert difference(decoded.image, upright) < 8
    assert imagehash.hex_to_hash(phash_text(measure(data).phash)) - imagehash.phash(upright) <= 2


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bit_grey_is_scaled(format):
    grey = np.asarray(PHOTO.convert("L"))
    assert difference(decode(encoded(Image.fromarray(grey.astype(np.uint16) * 257), format), "L").image, grey) == 0


def test_transparency_lies_on_white():
    shapes = []
    for draw in (ImageDraw.ImageDraw.ellipse, ImageDraw.ImageDraw.rectangle):
        image = Image.new("RGBA", (300, 300))
        draw(ImageDraw.Draw(image), (30, 50, 200, 280), "black")
        shapes.append(encoded(image, "PNG"))
    assert decode(shapes[0]).image.getpixel((0, 0)) == (255, 255, 255)
    circle, square = map(measure, shapes)
    assert not circle.blank and circle.phash != square.phash


@pytest.mark.parametrize(
    ("mode", "format"), [("L", "JPEG"), ("CMYK", "JPEG"), ("P", "PNG"), ("LA", "PNG"), ("1", "PNG")]
)
def test_other_modes_become_rgb(mode, format):
    assert difference(decode(encoded(PHOTO.convert(mode), format)).image, PHOTO.convert(mode).convert("RGB")) < 5


def test_an_animation_is_its_first_frame():
    assert difference(decode(encoded(PHOTO, "GIF", save_all=True, append_images=[picture(1)])).image, PHOTO) < 8


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_not_its_picture(progressive):
    data = encoded(PHOTO, progressive=progressive)
    for whole in (data[:-2], data + b"trailing bytes"):
        assert difference(decode(whole).image, decode(data).image) == 0
    for broken in (data[: len(data) // 2], data[: len(data) // 2] + b"\xff\xd9", data[:-200]):
        with pytest.raises(UnreadableImage, match="truncated"):
            measure(broken)


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    png, jpeg = bytearray(encoded(PHOTO, "PNG")), bytearray(encoded(PHOTO))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    frame = jpeg.index(b"\xff\xc0")
    jpeg[frame + 5 : frame + 9] = struct.pack(">HH", side, side)
    assert measure_all([bytes(png), bytes(jpeg)]) == ["too many pixels"] * 2


def test_damage_anywhere_gives_a_picture_or_a_reason_and_spares_the_neighbours():
    chance, good = random.Random(0), encoded(PHOTO)
    files = [encoded(picture(1, (64, 48)), format) for format in ("JPEG", "PNG", "GIF", "BMP", "WEBP")]
    reasons = set()
    for _ in range(400):
        damaged = bytearray(chance.choice(files))
        for _ in range(3):
            damaged[chance.randrange(min(len(damaged), 700))] = chance.randrange(256)
        first, second = measure_all([bytes(damaged[: chance.choice([None, 300])]), good])
        assert second == measure(good)
        reasons.add(first if isinstance(first, str) else "read")
    assert {"read", "truncated image", "damaged image"} <= reasons


def test_the_hash_is_imagehashs_exactly_for_a_full_decode():
    for seed in range(30):
        assert phash_text(measure(encoded(picture(seed), "PNG")).phash) == str(imagehash.phash(picture(seed)))


def test_the_hash_of_real_photographs_is_within_a_bit_of_imagehashs(data):
    files = [path.read_bytes() for path in sorted((data / "houses" / "images").iterdir())[:100]]
    ours = [imagehash.hex_to_hash(phash_text(image.phash)) for image in measure_all(files)]
    distances = [own - imagehash.phash(Image.open(io.BytesIO(file))) for own, file in zip(ours, files, strict=True)]
    assert np.mean(distances) < 0.5 and max(distances) <= 4
