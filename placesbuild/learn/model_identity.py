"""What a MODEL argument names, found without loading it."""

import hashlib
from pathlib import Path

from placesbuild.errors import PlacesbuildError
from placesbuild.learn.runs import WEIGHTS, is_run


def weights_file(name: Path | str) -> Path | None:
    """The weights of a run folder, or the file itself. None leaves the name to timm."""
    path = Path(name)
    if not is_run(path):
        return path if path.is_file() else None
    if not (path / WEIGHTS).is_file():
        raise PlacesbuildError(f"The run {path} has no weights yet; repeat its `train` command to go on.")
    return path / WEIGHTS


def run_folder(name: Path | str) -> Path | None:
    """The run that a MODEL is, or whose weights it is."""
    file = weights_file(name)
    return file.parent if file and file.name == WEIGHTS and is_run(file.parent) else None


def model_identity(name: Path | str) -> str:
    """Text that changes whenever the weights or their preprocessing do, and not when they move."""
    file = weights_file(name)
    if file is None:
        return str(name)
    with file.open("rb") as stream:
        return f"sha256:{hashlib.file_digest(stream, 'sha256').hexdigest()}"
