"""A build's folder, and its record of what each stage was last made from."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from placesbuild import __version__
from placesbuild.errors import PlacesbuildError
from placesbuild.files import plain, to_json, write_text
from placesbuild.formats.readers import open_dataset
from placesbuild.learn.model_identity import model_identity

_RECORDS = "stages"


class Entry(NamedTuple):
    inputs: str
    """A digest of all that the stage depends on."""
    html: str
    headline: str


def claim_folder(out: Path) -> None:
    """Make `out` a build's folder, unless it holds something else."""
    if not (out / _RECORDS).is_dir():
        if out.exists() and (not out.is_dir() or any(not entry.name.startswith(".") for entry in out.iterdir())):
            raise PlacesbuildError(f"{out} holds other files; a build needs a new or empty folder.")
        (out / _RECORDS).mkdir(parents=True)


def read_entry(out: Path, stage: str) -> Entry | None:
    with suppress(FileNotFoundError, ValueError, TypeError):
        return Entry(*json.loads((out / _RECORDS / f"{stage}.json").read_bytes()))
    return None


def write_entry(out: Path, stage: str, entry: Entry) -> None:
    write_text(out / _RECORDS / f"{stage}.json", to_json(entry))


def digest(*inputs: object) -> str:
    """Of settings, and of the content of every file or run that they name."""
    values = plain(inputs)
    named = [model_identity(text) for text in _strings(values) if Path(text).is_absolute()]
    return hashlib.sha256(json.dumps([__version__, values, named]).encode()).hexdigest()


def dataset_state(path: str) -> str:
    """Changes when a file or a label does. It reads no image."""
    state = hashlib.sha256()
    for sample in open_dataset(path).samples():
        with suppress(OSError):
            state.update(ascii((sample.category, sample.split, sample.ref.stamp())).encode())
    return state.hexdigest()


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
