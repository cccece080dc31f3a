import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from placesbuild.imaging.jpeg_metadata import strip_metadata
from tests.release.pools import enter, index, name_of, photo, release
from tests.support import encoded, picture

SECRET = b"52N13E"


def located(orientation=1):
    exif = Image.Exif()
    exif[0x0112] = orientation
    exif.get_ifd(0x8825)[0x001B] = SECRET
    return exif


def exported(tmp_path, files, **settings):
    release(enter(tmp_path / "pool", "bar", files), tmp_path / "out", val=0, test=0, **settings)
    paths = {row["id"]: tmp_path / "out" / row["file"] for row in index(tmp_path / "out")}
    return [paths[name_of(data)] for data in files]


def psnr(one, other):
    return 10 * np.log10(255**2 / max(1e-6, np.mean((np.asarray(one, float) - np.asarray(other, float)) ** 2)))


@pytest.mark.parametrize("resize", [None, 120])
def test_images_come_out_upright_true_to_their_names_and_without_location(tmp_path, resize):
    files = [
        encoded(picture(0), exif=located(), comment=SECRET, xmp=SECRET),
        encoded(picture(1), exif=located(6)),
        encoded(picture(2), progressive=True) + encoded(picture(3), exif=located()),
        encoded(picture(4).convert("CMYK"), exif=located()),
        encoded(picture(5), "PNG", exif=located(8)),
        encoded(picture(6), "WEBP", exif=located()),
        encoded(picture(7), "BMP"),
    ]
    for data, path in zip(files, exported(tmp_path, files, resize=resize), strict=True):
        image, upright = Image.open(path), ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
        assert (image.format, image.mode) == ({".jpg": "JPEG", ".png": "PNG"}[path.suffix], "RGB")
        assert image.size == tuple(side // (2 if resize else 1) for side in upright.size)
        assert psnr(image, upright.resize(image.size, Image.LANCZOS)) > 22
        assert SECRET not in path.read_bytes()
        assert not image.getexif()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1, "icc_profile": b"p" * 99}])
def test_stripping_leaves_the_picture_bit_for_bit(options):
    clean = encoded(picture(0), **options)
    tagged = encoded(picture(0), exif=located(), comment=b"\xff\xd9", **options)
    assert [strip_metadata(data).data for data in (clean, clean[:-2], tagged + b"video")] == [clean] * 3


@pytest.mark.parametrize(("fit", "size"), [("shorter", (85, 64)), ("crop", (64, 64)), ("stretch", (64, 64))])
def test_resizing_matches_lanczos_at_every_ratio(tmp_path, fit, size):
    originals = [picture(n, (4 * side // 3, side)) for n, side in enumerate((48, 75, 117, 201, 603))]
    files = [encoded(image, format, quality=98, subsampling=0) for image in originals for format in ("JPEG", "PNG")]
    for data, path in zip(files, exported(tmp_path, files, resize=64, fit=fit, image_format="png"), strict=True):
        original = Image.open(io.BytesIO(data))
        ideal = ImageOps.fit(original, size, Image.LANCZOS) if fit == "crop" else original.resize(size, Image.LANCZOS)
        # We crop at whole pixels, and Pillow between them.
        assert psnr(Image.open(path), ideal) > (22 if fit == "crop" else 33)


def test_worker_processes_keep_each_image_with_its_row(tmp_path):
    files = [photo(seed) for seed in range(100)]
    assert [path.read_bytes() for path in exported(tmp_path, files)] == files
