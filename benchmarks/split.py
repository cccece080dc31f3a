"""Time assigning the Places205 preset over a large catalogue: all that `split` does but for writing images.

python benchmarks/split.py --images 2500000
"""

import argparse
import sys
import tempfile
from pathlib import Path

from harness import hardware, timed
from synthetic_catalogue import fill

_ASSIGN = """
import sys
from placesbuild.curate.dedupe import find_new_copies
from placesbuild.release.plan import make_plan, open_request, record_plan
from placesbuild.release.settings import SplitSettings
from placesbuild.workspace.catalogue import open_workspace

settings = SplitSettings(preset="places205", scale=float(sys.argv[2]))
with open_workspace(sys.argv[1], "write") as workspace:
    find_new_copies(workspace)
    plan = make_plan(workspace, open_request(settings))
    record_plan(workspace, plan, settings)
counts = {split: sum(judges.values()) for split, judges in plan.verified.items()}
print(len(plan.classes), "categories,", counts, plan.digest()[:12])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=2_500_000)
    parser.add_argument("--categories", type=int, default=205)
    parser.add_argument("--scale", type=float, default=1.0, help="of the preset, for a small catalogue")
    parser.add_argument("--workspace", type=Path, help="one that synthetic_catalogue.py filled; it gets assignments")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = arguments.workspace or Path(scratch, "pool")
        if not arguments.workspace:
            fill(workspace, arguments.images, arguments.categories)
        print(hardware())
        for release in ("first release", "second release"):
            timing = timed([sys.executable, "-c", _ASSIGN, workspace, arguments.scale])
            print(f"{release:15} {timing!s:20} {timing.output.strip()}")


if __name__ == "__main__":
    main()
