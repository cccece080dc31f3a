"""Writing a release's images, in each format."""

import io
import json
import tarfile
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from placesbuild.files import write_csv, write_text
from placesbuild.formats.columns import CREDIT_COLUMNS
from placesbuild.formats.release_files import PROVENANCE_COLUMNS, Contents, Entry, Items, Writer
from placesbuild.imaging.export import Exported
from placesbuild.parallel import batches

URL_LIST = "urls.csv"
_URL_COLUMNS = ("url", "category", "split", "checksum", "license", "license_url", "author", "title", "page")
# What the Hub asks of image datasets, so that one image can be had without reading many.
_ROWS_PER_GROUP = 100


def _by_file(items: Items) -> Iterator[tuple[str, Iterator[tuple[Entry, Exported]]]]:
    for file, group in groupby(items, key=itemgetter(0)):
        yield file, (item[1:] for item in group)


def _provenance(entry: Entry) -> dict[str, str]:
    return dict(zip(PROVENANCE_COLUMNS, entry.provenance, strict=True))


def _place_in_folder(contents: Contents, entry: Entry) -> str:
    return f"{entry.split}/{contents.classes[entry.label].folder}/{entry.id}.{entry.extension}"


def _write_folders(root: Path, contents: Contents, items: Items) -> None:
    deque(items, maxlen=0)


def _place_in_tree(contents: Contents, entry: Entry) -> str:
    return f"{entry.split}/{contents.classes[entry.label].tree_path}/{entry.id}.{entry.extension}"


def _write_lists(root: Path, contents: Contents, items: Items) -> None:
    lines = (f"/{listed.tree_path} {label}\n" for label, listed in enumerate(contents.classes))
    write_text(root / "categories.txt", "".join(lines))
    for split, group in groupby(items, key=lambda item: item[1].split):
        with (root / f"{split}.txt").open("w", encoding="utf-8", newline="\n") as stream:
            stream.writelines(f"{file} {entry.label}\n" for file, entry, _ in group)


def _place_in_parquet(contents: Contents, entry: Entry) -> str:
    shards = -(-contents.counts[entry.split] // contents.shard_size)
    return f"data/{entry.split}-{entry.position // contents.shard_size:05}-of-{shards:05}.parquet"


def _write_parquet(root: Path, contents: Contents, items: Items) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    texts = ("id", *PROVENANCE_COLUMNS)
    features = {
        "image": {"_type": "Image"},
        "label": {"names": [listed.name for listed in contents.classes], "_type": "ClassLabel"},
        **{name: {"dtype": "string", "_type": "Value"} for name in texts},
    }
    image = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    schema = pa.schema(
        [("image", image), ("label", pa.int64()), *((name, pa.string()) for name in texts)],
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    # The images are compressed already, and neither a dictionary nor a minimum of them is of any use.
    options = {"compression": dict.fromkeys(texts, "snappy"), "use_dictionary": texts, "write_statistics": ["label"]}
    (root / "data").mkdir()
    for file, group in _by_file(items):
        with pyarrow.parquet.ParquetWriter(root / file, schema, **options) as writer:
            for batch in batches(group, _ROWS_PER_GROUP):
                writer.write_table(pa.Table.from_pylist([_parquet_row(*item) for item in batch], schema))


def _parquet_row(entry: Entry, exported: Exported) -> dict[str, Any]:
    image = {"bytes": exported.data, "path": f"{entry.id}.{entry.extension}"}
    return {"image": image, "label": entry.label, "id": entry.id, **_provenance(entry)}


def _shard_name(split: str, number: int) -> str:
    return f"{split}-{number:06}.tar"


def _place_in_shard(contents: Contents, entry: Entry) -> str:
    return _shard_name(entry.split, entry.position // contents.shard_size)


def _write_shards(root: Path, contents: Contents, items: Items) -> None:
    for file, group in _by_file(items):
        with tarfile.open(root / file, "w", format=tarfile.USTAR_FORMAT) as archive:
            for entry, exported in group:
                record = {"category": contents.classes[entry.label].name, "label": entry.label, **_provenance(entry)}
                parts = {
                    entry.extension: exported.data,
                    "cls": b"%d" % entry.label,
                    "json": json.dumps(record).encode(),
                }
                for extension, data in parts.items():
                    member = tarfile.TarInfo(f"{entry.id}.{extension}")  # Its time and owner are 0.
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
    splits = {
        split: {
            "name": split,
            "num_samples": count,
            "filenames": [_shard_name(split, number) for number in range(len(contents.shard_counts(split)))],
            "shard_lengths": contents.shard_counts(split),
        }
        for split, count in contents.counts.items()
    }
    write_text(root / "_info.json", json.dumps({"splits": splits}, indent=2) + "\n")


def _write_hdf5(root: Path, contents: Contents, items: Items) -> None:
    import h5py
    import numpy as np

    side, text, described = contents.square_side, h5py.string_dtype(), ("source", "adjective", *CREDIT_COLUMNS)
    shape, kind = ((side, side, 3), np.uint8) if side else ((), h5py.vlen_dtype(np.uint8))
    for file, group in _by_file(items):
        count = contents.counts[Path(file).stem]
        with h5py.File(root / file, "w") as store:
            store.create_dataset("classes", data=[listed.name for listed in contents.classes], dtype=text)
            images = store.create_dataset("images", (count, *shape), kind)
            labels = store.create_dataset("labels", (count,), np.int64)
            texts = {name: store.create_dataset(name, (count,), text) for name in ("id", *described)}
            for batch in batches(group, _ROWS_PER_GROUP):
                for entry, exported in batch:
                    images[entry.position] = np.frombuffer(exported.data, np.uint8).reshape(shape or -1)
                rows = slice(batch[0][0].position, batch[-1][0].position + 1)
                labels[rows] = [entry.label for entry, _ in batch]
                records = [{"id": entry.id, **_provenance(entry)} for entry, _ in batch]
                for name, array in texts.items():
                    array[rows] = [record[name] for record in records]


def _write_urls(root: Path, contents: Contents, items: Items) -> None:
    records = (
        {"category": contents.classes[entry.label].name, "split": entry.split, **_provenance(entry)}
        for _, entry, _ in items
    )
    write_csv(root / URL_LIST, _URL_COLUMNS, map(itemgetter(*_URL_COLUMNS), records))


WRITERS: dict[str, Writer] = {
    "imagefolder": Writer(_place_in_folder, _write_folders, loose=True),
    "places": Writer(_place_in_tree, _write_lists, loose=True),
    "parquet": Writer(_place_in_parquet, _write_parquet),
    "webdataset": Writer(_place_in_shard, _write_shards),
    "hdf5": Writer(lambda contents, entry: f"{entry.split}.h5", _write_hdf5),
    "urls": Writer(lambda contents, entry: URL_LIST, _write_urls),
}
