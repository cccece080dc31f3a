"""Run by the peers' own Python: print, as JSON, the pairs of files that one tool finds in a flat or nested folder."""

import json
import sys
from contextlib import redirect_stdout
from itertools import combinations
from pathlib import Path


def _phash(path: Path) -> int:
    import imagehash
    from PIL import Image

    return int(str(imagehash.phash(Image.open(path))), 16)


def _within_ten(names: list[str], hashes: list[int]) -> list[tuple[str, str]]:
    return [
        (names[a], names[b]) for a, own in enumerate(hashes) for b in range(a) if (own ^ hashes[b]).bit_count() <= 10
    ]


def imagehash(folder: Path) -> list[tuple[str, str]]:
    paths = sorted(folder.rglob("*.jpg"))
    return _within_ten([path.name for path in paths], list(map(_phash, paths)))


def imagededup(folder: Path) -> list[tuple[str, str]]:
    from imagededup.methods import PHash

    found = PHash(verbose=False).find_duplicates(image_dir=folder, recursive=True)
    return [(Path(a).name, Path(b).name) for a, copies in found.items() for b in copies if a < b]


def cleanvision(folder: Path) -> list[tuple[str, str]]:
    from cleanvision import Imagelab

    lab = Imagelab(data_path=str(folder), verbose=False)
    lab.find_issues({"near_duplicates": {}, "exact_duplicates": {}}, verbose=False)
    sets = [*lab.info["near_duplicates"]["sets"], *lab.info["exact_duplicates"]["sets"]]
    return [(Path(a).name, Path(b).name) for group in sets for a, b in combinations(group, 2)]


TOOLS = {tool.__name__: tool for tool in (imagehash, imagededup, cleanvision)}

if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = TOOLS[sys.argv[1]](Path(sys.argv[2]))
    print(json.dumps(result))
