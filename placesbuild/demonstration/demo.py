"""`demo`: a real build, on synthetic scenes that it serves to itself."""

import re
from contextlib import ExitStack
from pathlib import Path

from placesbuild import manifests
from placesbuild.building.build import BuildResult, build
from placesbuild.building.ledger import claim_folder
from placesbuild.demonstration.scenes import SCENES, WEATHERS, draw_scene
from placesbuild.demonstration.service import serving
from placesbuild.files import replacing, write_text
from placesbuild.imaging.resize import encode_jpeg

# The datasets that the crawl is measured against: the weathers that each shows, and how colourful it is.
_OTHERS = {"postcards": ([""], 1.4), "snapshots": (list(WEATHERS)[:2], 0.6)}
_PER_CATEGORY = 24


def demo(out: Path | str = "demo") -> BuildResult:
    """Crawl, clean, split, measure and train in `out`. It needs no key; it downloads two small models."""
    out = Path(out).resolve()
    claim_folder(out)
    _draw_others(out)
    manifest = out / "demo.toml"
    # The same port keeps the URLs of an earlier run good, so that it resumes.
    earlier = re.search(r"127\.0\.0\.1:(\d+)", manifest.read_text("utf-8")) if manifest.exists() else None
    with ExitStack() as stack:
        try:
            port = stack.enter_context(serving(int(earlier[1]) if earlier else 0))
        except OSError:
            port = stack.enter_context(serving(0))
        write_text(manifest, (manifests.ROOT / "demo.toml").read_text("utf-8").replace("PORT", str(port)))
        return build(manifest)


def _draw_others(out: Path) -> None:
    for name, (weathers, colourfulness) in _OTHERS.items():
        for category in SCENES:
            for number in range(_PER_CATEGORY):
                if not (path := out / name / category / f"{number}.jpg").exists():
                    weather = weathers[number % len(weathers)]
                    scene = draw_scene(category, weather, f"{name} {category} {number}", colourfulness)
                    with replacing(path) as draft:
                        draft.write_bytes(encode_jpeg(scene, 90))
