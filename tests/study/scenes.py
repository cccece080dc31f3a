"""Small generated datasets whose categories are colours."""

from PIL import Image

from tests.support import picture, write_files

SIZE = (112, 112)


def scene(seed, colour, strength=0.4):
    """The stronger the colour, the easier the category and the more alike its pictures."""
    return Image.blend(picture(seed, SIZE), Image.new("RGB", SIZE, colour), strength)


def write_scenes(root, first_seed, count=12, colours=("red", "green", "blue"), strength=0.4):
    seeds = {colour: range(first_seed + n * count, first_seed + (n + 1) * count) for n, colour in enumerate(colours)}
    files = {f"{colour}/{seed}.jpg": scene(seed, colour, strength) for colour in colours for seed in seeds[colour]}
    return write_files(root, files)
