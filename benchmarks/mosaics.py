"""As many different photographs as a benchmark needs, made from a few."""

from functools import lru_cache, partial
from pathlib import Path
from random import Random

from harness import photographs
from PIL import Image

from placesbuild.imaging.resize import shrink
from placesbuild.parallel import batches, parallel_map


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


@lru_cache(maxsize=4000)
def _opened(path: Path, side: int) -> Image.Image:
    return shrink(path.read_bytes(), side)


def _write(sources: list[Path], size: tuple[int, int], paths: list[Path]) -> None:
    for path in paths:
        chance, image = Random(path.stem), Image.new("RGB", size)
        x, y = (round(side * chance.uniform(0.3, 0.7)) for side in size)
        for left, top, right, bottom in ((0, 0, x, y), (x, 0, size[0], y), (0, y, x, size[1]), (x, y, *size)):
            part = _opened(chance.choice(sources), size[1] * 2 // 3)
            spare_x, spare_y = (side * chance.uniform(0, 0.3) for side in part.size)
            start_x, start_y = spare_x * chance.random(), spare_y * chance.random()
            window = (start_x, start_y, start_x + part.width - spare_x, start_y + part.height - spare_y)
            image.paste(part.resize((right - left, bottom - top), Image.Resampling.BILINEAR, window), (left, top))
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, quality=84)
