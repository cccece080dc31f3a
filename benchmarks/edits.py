"""Ways in which a photograph changes as it is passed around the web, each at a random strength."""

import io
from collections.abc import Callable
from random import Random

from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

Edit = Callable[[Image.Image, Random], Image.Image]


def _scaled(image: Image.Image, across: float, down: float) -> Image.Image:
    return image.resize((round(image.width * across), round(image.height * down)), Image.Resampling.BICUBIC)


def _window(image: Image.Image, width: float, height: float, left: float, top: float) -> Image.Image:
    x, y = left * (1 - width) * image.width, top * (1 - height) * image.height
    return image.crop((round(x), round(y), round(x + width * image.width), round(y + height * image.height)))


def smaller(image: Image.Image, random: Random) -> Image.Image:
    return _scaled(image, *[random.uniform(0.4, 0.7)] * 2)


def low_quality(image: Image.Image, random: Random) -> Image.Image:
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=random.randint(15, 40))
    return Image.open(stream).convert("RGB")


def grey(image: Image.Image, random: Random) -> Image.Image:
    return image.convert("L").convert("RGB")


def tone(image: Image.Image, random: Random) -> Image.Image:
    image = ImageEnhance.Brightness(image).enhance(random.choice((1, -1)) * random.uniform(0.15, 0.4) + 1)
    return ImageEnhance.Contrast(image).enhance(random.uniform(0.75, 1.3))


def blur(image: Image.Image, random: Random) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.002, 0.006) * min(image.size)))


def watermark(image: Image.Image, random: Random) -> Image.Image:
    layer = Image.new("RGBA", image.size)
    font = ImageFont.load_default(max(8, round(image.width * random.uniform(0.06, 0.11))))
    place = (image.width * random.uniform(0.4, 0.6), image.height * random.uniform(0.15, 0.9))
    ImageDraw.Draw(layer).text(place, "stock photo 2468", (255, 255, 255, random.randint(120, 255)), font, "mm")
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def light_crop(image: Image.Image, random: Random) -> Image.Image:
    return _window(image, *[random.uniform(0.88, 0.96)] * 2, 0.5, 0.5)


def deep_crop(image: Image.Image, random: Random) -> Image.Image:
    return _window(image, *[random.uniform(0.72, 0.85)] * 2, 0.5, 0.5)


def corner_crop(image: Image.Image, random: Random) -> Image.Image:
    return _window(image, *[random.uniform(0.75, 0.9)] * 2, random.randint(0, 1), random.randint(0, 1))


def reframe(image: Image.Image, random: Random) -> Image.Image:
    """Cut to other proportions, as from 4:3 to a square or to 16:9."""
    shares = [1.0, random.uniform(0.65, 0.85)]
    random.shuffle(shares)
    return _window(image, *shares, random.random(), random.random())


def stretch(image: Image.Image, random: Random) -> Image.Image:
    if image.width != image.height and random.random() < 0.5:
        return image.resize((256, 256), Image.Resampling.BICUBIC)
    factors = [1.0, random.uniform(1.15, 1.8)]
    random.shuffle(factors)
    return _scaled(image, *factors)


def mirror(image: Image.Image, random: Random) -> Image.Image:
    return ImageOps.mirror(image)


def border(image: Image.Image, random: Random) -> Image.Image:
    colour = random.choice(("white", "black", "grey", "darkred"))
    return ImageOps.expand(image, round(min(image.size) * random.uniform(0.03, 0.15)), colour)


def letterbox(image: Image.Image, random: Random) -> Image.Image:
    across, down = (round(side * random.uniform(0.1, 0.3)) for side in image.size)
    return ImageOps.expand(image, random.choice(((across, 0), (0, down))), random.choice(("white", "black")))


def quarter_turn(image: Image.Image, random: Random) -> Image.Image:
    return image.rotate(random.choice((90, 180, 270)), expand=True)


def tilt(image: Image.Image, random: Random) -> Image.Image:
    tilted = image.rotate(random.choice((1, -1)) * random.uniform(1, 7), Image.Resampling.BICUBIC)
    return tilted if random.random() < 0.5 else _window(tilted, 0.86, 0.86, 0.5, 0.5)


_CUTS = (light_crop, deep_crop, corner_crop, reframe, tilt)
_SHAPES = (stretch, mirror, quarter_turn)
_LOOKS = (smaller, low_quality, grey, tone, blur, watermark)
_FRAMES = (border, letterbox)


def _combined(count: int) -> Edit:
    def edit(image: Image.Image, random: Random) -> Image.Image:
        kinds = (_CUTS, _SHAPES, _FRAMES, _LOOKS)
        for kind in sorted(random.sample(range(len(kinds)), count)):
            image = random.choice(kinds[kind])(image, random)
        return image

    return edit


EDITS: dict[str, Edit] = {
    **{edit.__name__.replace("_", " "): edit for edit in (*_LOOKS, *_CUTS, *_SHAPES, *_FRAMES)},
    "two edits": _combined(2),
    "three edits": _combined(3),
}
