"""The images that a run has seen, so that it is not scored on them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from placesbuild.errors import PlacesbuildError
from placesbuild.files import replacing
from placesbuild.imaging.refs import Picture
from placesbuild.learn.runs import SEEN

# Different digits and icons share hashes, so below this side only equal bytes mark a copy.
_SMALLEST_HASHED = 64


def write_seen(run: Path, pictures: Mapping[str, Sequence[Picture]], parent: Path | None) -> None:
    """A run that starts from another has seen that one's images too."""
    marks = {role: _marks(some) for role, some in pictures.items()}
    if parent:
        marks = {role: np.concatenate([earlier, marks[role]]) for role, earlier in _read(parent).items()}
    with replacing(run / SEEN) as draft:
        draft.write_bytes(save(marks))


def seen_by(run: Path, pictures: Sequence[Picture]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which pictures the run was trained on, and which of the others chose its checkpoint."""
    known, marks = _read(run), _marks(pictures)
    trained, validated = (np.isin(marks, known[role]) for role in ("train", "val"))
    return trained, validated & ~trained


def _read(run: Path) -> dict[str, NDArray[np.int64]]:
    try:
        return load_file(run / SEEN)
    except (SafetensorError, FileNotFoundError):
        raise PlacesbuildError(
            f"{run / SEEN}, the list of images that the run has seen, is missing or damaged; "
            "repeat the run's `train` command to write it again."
        ) from None


def _marks(pictures: Sequence[Picture]) -> NDArray[np.int64]:
    """The perceptual hash where it can be trusted, and else 64 bits of the file's digest."""
    measurements = (picture.measurement for picture in pictures)
    marks = (
        int.from_bytes(m.digest[:8], signed=True) if m.blank or m.smaller_than(_SMALLEST_HASHED) else m.phash
        for m in measurements
    )
    return np.fromiter(marks, np.int64, len(pictures))
