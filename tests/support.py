"""What many tests need: the command line, generated pictures, and the real photographs."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

REPOSITORY = Path(__file__).parent.parent
DATA = Path(os.environ.get("PLACESBUILD_TEST_DATA", REPOSITORY.parent / "shared" / "data"))


def command_line(*arguments):
    return [sys.executable, "-m", "placesbuild", *map(str, arguments)]


def cli(*arguments, expect=0, **options):
    """Run the real command; no outcome may show a traceback."""
    done = subprocess.run(command_line(*arguments), capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def listed(workspace):
    return list(csv.DictReader(io.StringIO(cli("list", workspace).stdout)))


def picture(seed, size=(320, 240)):
    """Overlapping shapes, with enough corners for keypoints. Each seed is a different photograph."""
    random = np.random.default_rng(seed)
    image = Image.fromarray(random.integers(0, 256, (3, 4, 3), np.uint8)).resize((320, 240), Image.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(50):
        corners = random.uniform(0, (320, 240)) + random.uniform(-45, 45, (4, 2))
        draw.polygon(corners.ravel().tolist(), fill=tuple(random.integers(0, 256, 3).tolist()))
    return image.resize(size, Image.BICUBIC)


def encoded(image, format="JPEG", **options):
    stream = io.BytesIO()
    image.save(stream, format, **options)
    return stream.getvalue()


def write_files(root, files):
    """Write {relative path: bytes or picture}."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else encoded(content))
    return root
