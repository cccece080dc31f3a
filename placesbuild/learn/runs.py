"""The run folder: what it records, and who may write to it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from placesbuild.errors import PlacesbuildError, refuse_newer
from placesbuild.files import to_json, write_csv, write_text

FORMAT_VERSION = 1
RECORD = "run.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
SEEN = "seen.safetensors"
_HISTORY = "history.csv"
_LOCK = ".run.lock"
_KIND = "placesbuild run"
_DRAFTS = "." + "[0-9a-f]" * 12 + ".*"


@dataclass(frozen=True)
class Epoch:
    epoch: int
    learning_rate: float
    train_loss: float
    train_top1: float
    """On augmented images, while the weights were changing."""
    val_loss: float | None
    val_top1: float | None


@dataclass(frozen=True)
class RunRecord:
    settings: dict[str, Any]
    """The recipe's keys and the seed."""
    data: str
    """A digest of the training and validation images with their labels."""
    classes: list[str]
    aliases: dict[str, str]
    """The class of each category that a dataset names otherwise."""
    history: list[Epoch]
    finished: bool = False


def best_epoch(history: list[Epoch]) -> Epoch:
    """The highest validation accuracy, then the lowest validation loss, then the latest."""
    return max(history, key=lambda epoch: (epoch.val_top1 or 0, -(epoch.val_loss or 0), epoch.epoch))


def is_run(folder: Path) -> bool:
    """Other tools write files called run.json too."""
    try:
        return bool(json.loads((folder / RECORD).read_bytes())["format"] == _KIND)
    except (OSError, ValueError, KeyError, TypeError):
        return False


def read_record(folder: Path) -> RunRecord:
    values = json.loads((folder / RECORD).read_bytes())
    try:
        refuse_newer(folder, values.pop("version"), FORMAT_VERSION)
        del values["format"]
        return RunRecord(**values | {"history": [Epoch(**epoch) for epoch in values["history"]]})
    except (KeyError, TypeError) as error:
        raise PlacesbuildError(f"{folder / RECORD} is damaged ({error}).") from None


def write_record(folder: Path, record: RunRecord) -> None:
    write_text(folder / RECORD, to_json({"format": _KIND, "version": FORMAT_VERSION, **vars(record)}))
    write_csv(folder / _HISTORY, [field.name for field in fields(Epoch)], map(astuple, record.history))


def check_writable(folder: Path) -> None:
    """A run goes into a new folder, an empty one or a run."""
    if is_run(folder):
        read_record(folder)
    elif folder.is_file() or (folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir())):
        raise PlacesbuildError(f"{folder} holds something that is not a run; name a new or empty folder for --out.")


@contextmanager
def claim(folder: Path, wanted: RunRecord, overwrite: bool) -> Iterator[RunRecord]:
    """Lock the folder, and yield its record if it holds this very run, or else start it afresh."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise PlacesbuildError(f"Another process is training in {folder}.") from None
    try:
        if is_run(folder):
            for draft in folder.glob(_DRAFTS):
                draft.unlink()
        yield _resume_or_start(folder, wanted, overwrite)
    finally:
        lock.release()


def _resume_or_start(folder: Path, wanted: RunRecord, overwrite: bool) -> RunRecord:
    if is_run(folder) and any((folder / name).exists() for name in (WEIGHTS, CHECKPOINT)):
        held = read_record(folder)
        difference = _difference(held, wanted)
        if not difference and (folder / (WEIGHTS if held.finished else CHECKPOINT)).exists():
            return held
        if not overwrite:
            raise PlacesbuildError(
                f"{folder} holds a run {difference or 'that has lost its weights or its checkpoint'}; "
                "name another folder for --out, or replace the run with --overwrite."
            )
    for name in (WEIGHTS, CHECKPOINT, SEEN):
        (folder / name).unlink(missing_ok=True)
    write_record(folder, wanted)
    return wanted


def _difference(held: RunRecord, wanted: RunRecord) -> str:
    changed = [
        f"{key} {held.settings.get(key)}, not {value}"
        for key, value in wanted.settings.items()
        if held.settings.get(key) != value
    ]
    if changed:
        return f"with other settings ({'; '.join(changed[:3])})"
    return "" if (held.data, held.classes) == (wanted.data, wanted.classes) else "on other images or labels"
