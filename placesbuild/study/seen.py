"""The images that a run has seen, so that it is not scored on them."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from placesbuild.curate.hash_search import Hashes, near_pairs
from placesbuild.errors import PlacesbuildError
from placesbuild.files import replacing
from placesbuild.formats.photos import Photos
from placesbuild.learn.model_identity import run_folder
from placesbuild.learn.runs import SEEN

# Different digits and icons share hashes, so below this side only equal bytes mark a copy.
_SMALLEST_HASHED = 64
# Resizing a photograph changes two bits of its hash one time in ten, and more bits about one time in a thousand.
_RADIUS = 2


def write_seen(run: Path, photos: Mapping[str, Photos], parent: Path | None) -> None:
    """A run that starts from another has seen that one's images too."""
    marks = {role: some.marks(_SMALLEST_HASHED) for role, some in photos.items()}
    if parent:
        marks = {role: np.concatenate([earlier, marks[role]]) for role, earlier in _read(parent).items()}
    with replacing(run / SEEN) as draft:
        draft.write_bytes(save(marks))


def seen_by(run: Path, photos: Photos) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which photos the run was trained on, and which of the others chose its checkpoint."""
    known, marks = _read(run), photos.marks(_SMALLEST_HASHED)
    trained, validated = (_near(marks, known[role]) for role in ("train", "val"))
    return trained, validated & ~trained


def learned_by(models: Iterable[Path | str], photos: Photos) -> NDArray[np.bool_]:
    """Which photos any of these models was trained on. Only a run can tell."""
    learned = np.zeros(len(photos), bool)
    for run in filter(None, map(run_folder, models)):
        learned |= seen_by(run, photos)[0]
    return learned


def _near(marks: Hashes, known: Hashes) -> NDArray[np.bool_]:
    distinct = np.unique(marks)
    pairs = near_pairs(np.concatenate([distinct, np.unique(known)]), _RADIUS, first=len(distinct))
    return np.isin(marks, distinct[pairs[pairs[:, 1] >= len(distinct), 0]])


def _read(run: Path) -> dict[str, Hashes]:
    try:
        return {role: marks.view(np.uint64) for role, marks in load_file(run / SEEN).items()}
    except (SafetensorError, FileNotFoundError):
        raise PlacesbuildError(
            f"{run / SEEN}, the list of images that the run has seen, is missing or damaged; "
            "repeat the run's `train` command to write it again."
        ) from None
