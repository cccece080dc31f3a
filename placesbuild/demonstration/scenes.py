"""Small synthetic landscapes, each drawn from a seed."""

from collections.abc import Callable
from random import Random

from PIL import Image, ImageDraw, ImageEnhance

WIDTH, HEIGHT = 320, 240
WEATHERS = {"": (0.0, "white"), "foggy": (0.45, "#d8dde2"), "dark": (0.55, "#141a38"), "golden": (0.35, "#ff9a30")}
"""By adjective: how much of which colour veils the scene."""

Colour = tuple[int, int, int]


def _near(colour: Colour, chance: Random, spread: int = 25) -> Colour:
    red, green, blue = (min(255, max(0, level + chance.randint(-spread, spread))) for level in colour)
    return red, green, blue


def _ridge(pen: ImageDraw.ImageDraw, chance: Random, level: int, roughness: int, step: int, colour: Colour) -> None:
    line = [
        (x, level + chance.randint(-roughness, roughness)) for x in range(-chance.randrange(step), WIDTH + step, step)
    ]
    pen.polygon([*line, (WIDTH, HEIGHT), (0, HEIGHT)], _near(colour, chance))


def _beach(pen: ImageDraw.ImageDraw, chance: Random, horizon: int) -> None:
    _ridge(pen, chance, horizon, 0, 80, (30, 120, 180))
    for _ in range(60):
        x, y = chance.randrange(WIDTH), chance.randrange(horizon, HEIGHT)
        pen.line((x, y, x + chance.randint(8, 30), y), "white")
    _ridge(pen, chance, horizon + chance.randint(30, 60), 8, 50, (230, 205, 150))
    for _ in range(chance.randint(2, 6)):
        x, y = chance.randrange(WIDTH), chance.randint(horizon + 40, HEIGHT)
        pen.line((x, y - 20, x, y + 14), "#554433", 2)
        pen.pieslice((x - 22, y - 28, x + 22, y + 4), 180, 360, _near((200, 90, 110), chance, 90))


def _city(pen: ImageDraw.ImageDraw, chance: Random, horizon: int) -> None:
    for _ in range(chance.randint(9, 16)):
        left, top, width = chance.randint(-20, WIDTH), horizon - chance.randint(-30, 80), chance.randint(28, 60)
        pen.rectangle((left, top, left + width, HEIGHT), _near((110, 112, 125), chance, 35))
        for x in range(left + 4, left + width - 6, 9):
            for y in range(top + 6, HEIGHT, 12):
                pen.rectangle((x, y, x + 4, y + 6), chance.choice(("#ffe9a0", "#303848", "#303848")))


def _forest(pen: ImageDraw.ImageDraw, chance: Random, horizon: int) -> None:
    _ridge(pen, chance, horizon, 10, 40, (70, 120, 50))
    for y in sorted(chance.randint(horizon, HEIGHT + 30) for _ in range(chance.randint(25, 60))):
        x, size, green = chance.randrange(WIDTH), 10 + (y - horizon) // 6, _near((30, 100, 45), chance)
        pen.line((x, y, x, y - size), "#4a3320", 4)
        for tier in (1, 2, 3):
            base, reach = y - tier * size * 0.7, size * (1.2 - tier / 4)
            pen.polygon([(x - reach, base), (x + reach, base), (x, base - 1.4 * size)], green)


def _mountain(pen: ImageDraw.ImageDraw, chance: Random, horizon: int) -> None:
    for step, colour in enumerate(((235, 238, 245), (140, 145, 160), (100, 100, 112), (85, 110, 70))):
        _ridge(pen, chance, horizon - 30 + 38 * step, 40 - 9 * step, chance.randint(22, 45), colour)


SCENES: dict[str, Callable[[ImageDraw.ImageDraw, Random, int], None]] = {
    "beach": _beach,
    "city": _city,
    "forest": _forest,
    "mountain": _mountain,
}


def draw_scene(category: str, weather: str, seed: str, colourfulness: float = 1.0) -> Image.Image:
    chance = Random(seed)
    image = Image.new("RGB", (WIDTH, HEIGHT), _near((140, 190, 235), chance))
    pen = ImageDraw.Draw(image)
    for _ in range(chance.randint(3, 9)):
        x, y = chance.randint(-30, WIDTH), chance.randint(-10, 80)
        pen.ellipse((x, y, x + chance.randint(30, 90), y + chance.randint(10, 24)), _near((245, 245, 248), chance, 8))
    SCENES[category](pen, chance, chance.randint(80, 135))
    share, veil = WEATHERS[weather]
    return ImageEnhance.Color(Image.blend(image, Image.new("RGB", image.size, veil), share)).enhance(colourfulness)
