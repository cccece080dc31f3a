"""As many different photographs as a benchmark needs, made from a few."""

import math
from functools import lru_cache, partial
from pathlib import Path
from random import Random

from edits import EDITS
from harness import photographs
from PIL import Image

from placesbuild.imaging.resize import shrink
from placesbuild.parallel import batches, parallel_map

_MIXED_CLASSES = 20
_MIXED_SIZES = {(160, 120): 3, (333, 250): 22, (500, 375): 30, (375, 500): 15, (640, 427): 20, (800, 600): 10}


def mosaics(source: Path, out: Path, count: int, size: tuple[int, int] = (500, 375), classes: int = 10) -> list[Path]:
    """Write class folders of JPEG files, about 40 kB each at the usual size. Those already there are kept.

    Each is four random crops of four random photographs: it costs what a photograph costs to decode, and is a
    copy of no other.
    """
    paths = [out / f"class{number % classes}" / f"{number}.jpg" for number in range(count)]
    missing = [path for path in paths if not path.exists()]
    for _ in parallel_map(partial(_write, photographs(source), size), batches(missing, 500)):
        pass
    return paths


def mixed_mosaics(source: Path, out: Path, count: int) -> list[Path]:
    """The same, as a crawl brings them: of several sizes and qualities, some progressive, PNG, too small or copied.

    Each class draws on its own run of the sorted photographs, so a classifier has something to learn.
    """
    paths = [out / f"class{n % _MIXED_CLASSES}" / f"{n}.{'png' if n % 51 == 0 else 'jpg'}" for n in range(count)]
    missing = sorted(path for path in paths if not path.exists())
    for _ in parallel_map(partial(_write_mixed, photographs(source)), batches(missing, 500)):
        pass
    return paths


@lru_cache(maxsize=4000)
def _opened(path: Path, side: int) -> Image.Image:
    return shrink(path.read_bytes(), side)


def _mosaic(sources: list[Path], size: tuple[int, int], detail: int, chance: Random) -> Image.Image:
    image = Image.new("RGB", size)
    x, y = (round(side * chance.uniform(0.3, 0.7)) for side in size)
    for left, top, right, bottom in ((0, 0, x, y), (x, 0, size[0], y), (0, y, x, size[1]), (x, y, *size)):
        part = _opened(chance.choice(sources), detail)
        spare_x, spare_y = (side * chance.uniform(0, 0.3) for side in part.size)
        start_x, start_y = spare_x * chance.random(), spare_y * chance.random()
        window = (start_x, start_y, start_x + part.width - spare_x, start_y + part.height - spare_y)
        image.paste(part.resize((right - left, bottom - top), Image.Resampling.BILINEAR, window), (left, top))
    return image


def _write(sources: list[Path], size: tuple[int, int], paths: list[Path]) -> None:
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        _mosaic(sources, size, size[1] * 2 // 3, Random(path.stem)).save(path, quality=84)


def _write_mixed(sources: list[Path], paths: list[Path]) -> None:
    for path in paths:
        number, chance = int(path.stem), Random(f"saving {path.stem}")
        is_copy = number >= _MIXED_CLASSES and chance.random() < 0.03
        drawing, share = Random(number - is_copy * _MIXED_CLASSES), len(sources) / _MIXED_CLASSES
        start = int(number % _MIXED_CLASSES * share)
        (size,) = drawing.choices(list(_MIXED_SIZES), list(_MIXED_SIZES.values()))
        image = _mosaic(sources[start : start + math.ceil(share)], size, 250, drawing)
        image = chance.choice(list(EDITS.values()))(image, chance) if is_copy else image
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".png":
            image.save(path, compress_level=1)
        else:
            image.save(path, quality=chance.randint(70, 92), progressive=chance.random() < 0.15)
