"""What every release has, whatever its format: its record, its index and the rows that writers are given."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from placesbuild.categories import folder_name, plain_name
from placesbuild.errors import refuse_newer
from placesbuild.formats.columns import CREDIT_COLUMNS
from placesbuild.imaging.export import Exported

FORMAT_VERSION = 1
RECORD = "release.json"
INDEX = "index.csv"
VERSION_KEY = "placesbuild_release"
PROVENANCE_COLUMNS = ("verified_by", "url", "checksum", "original_name", "source", "adjective", *CREDIT_COLUMNS)
IMAGE_NAME = re.compile(r"[0-9a-f]{16}\.(jpg|png)")


@dataclass(frozen=True)
class ReleaseClass:
    name: str
    folder: str

    @property
    def tree_path(self) -> str:
        """As Places nests it, `c/church/indoor`, with no spaces, since they separate a list's columns."""
        nested = plain_name(self.name).split("/")
        is_safe = "-".join(nested) == self.folder and all(folder_name(part) == part for part in nested)
        path = re.sub(r"\s", "_", "/".join(nested) if is_safe else self.folder)
        initial = path[0].lower()
        return f"{initial if 'a' <= initial <= 'z' else 'x'}/{path}"


@dataclass(frozen=True)
class Record:
    """The part of `release.json` that reading and replacing a release need."""

    format: str
    classes: list[ReleaseClass]
    files: list[str]
    """All but the loose images."""


@dataclass(frozen=True)
class Contents:
    classes: list[ReleaseClass]
    counts: dict[str, int]
    """Images in each split that has any."""
    shard_size: int
    square_side: int | None
    """Where all images have one size."""

    def shard_counts(self, split: str) -> list[int]:
        whole, rest = divmod(self.counts[split], self.shard_size)
        return [self.shard_size] * whole + [rest] * bool(rest)


class Entry(NamedTuple):
    id: str
    split: str
    position: int
    """Within the split."""
    label: int
    extension: str
    provenance: tuple[str, ...]
    """By PROVENANCE_COLUMNS."""


Items = Iterable[tuple[str, Entry, Exported]]
"""Each image with the file that holds it, split after split."""


@dataclass(frozen=True)
class Writer:
    place: Callable[[Contents, Entry], str]
    """The file that holds an image, relative to the release."""
    write: Callable[[Path, Contents, Items], None]
    """Takes all of the items."""
    loose: bool = False
    """Whether each image is a file, which a worker has written. If not, the classes come shuffled."""


def read_record(folder: Path) -> Record | None:
    """None for a folder that is not a release."""
    try:
        values = json.loads((folder / RECORD).read_text("utf-8"))
        refuse_newer(folder, values[VERSION_KEY], FORMAT_VERSION)
        return Record(values["format"], [ReleaseClass(**listed) for listed in values["classes"]], values["files"])
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
