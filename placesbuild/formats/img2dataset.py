"""img2dataset's `files` output: numbered folders of images, each with a `.json` that has its label."""

from collections.abc import Iterator
from pathlib import Path

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.dataset import Sample
from placesbuild.formats.layout import IMAGE_SUFFIXES, Samples, find_files, in_split_order, scan
from placesbuild.formats.records import sample_of
from placesbuild.formats.sidecars import SIDECARS, read_sidecars
from placesbuild.imaging.refs import FileRef

_STATS = "_stats.json"


def read(path: Path) -> Samples | None:
    stats = find_files(path, lambda name: name.endswith(_STATS) and name.removesuffix(_STATS).isdecimal(), depth=1)
    shards = [folder for file in stats if (folder := file.with_name(file.name.removesuffix(_STATS))).is_dir()]
    if not shards:
        return None

    def samples() -> Iterator[Sample]:
        for shard, split in in_split_order(shards, path):
            names = scan(shard)[1]
            present = set(names)
            for name in names:
                if name.endswith(IMAGE_SUFFIXES):
                    key, file = name.partition(".")[0], f"{shard}/{name}"
                    beside = {
                        end: (shard / f"{key}.{end}").read_bytes() for end in SIDECARS if f"{key}.{end}" in present
                    }
                    values = read_sidecars(beside, file)
                    if "label" not in values:
                        raise PlacesbuildError(
                            f"{file} has no label; give img2dataset --save_additional_columns '[\"category\"]'."
                        )
                    if sample := sample_of(FileRef(file), file, split, values, {}):
                        yield sample

    return samples
