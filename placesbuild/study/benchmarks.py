"""Benchmarks' protocols, from `manifests/benchmarks`, and the layouts in which their files come."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from placesbuild import manifests
from placesbuild.categories import category_key
from placesbuild.errors import PlacesbuildError
from placesbuild.formats.dataset import NO_SPLIT, SPLITS, Sample
from placesbuild.formats.layout import inside, may_be_image, scan
from placesbuild.formats.photos import Photos, list_photos
from placesbuild.formats.places_lists import read_lists
from placesbuild.formats.readers import open_dataset
from placesbuild.imaging.refs import FileRef
from placesbuild.study.settings import MOST_REPEATS

_VOTES = "attributeLabels_continuous.mat"


@dataclass(frozen=True)
class Benchmark:
    title: str
    train: int
    """Images drawn from each category."""
    test: int | None = None
    """By default, all the rest."""
    repeats: int = 10
    folders: tuple[str, ...] = ()
    """Names of datasets that are taken to be this benchmark."""
    official_splits: bool = False
    """Use the dataset's own splits in place of draws."""
    partitions: str | None = None
    """A pattern for the training lists, where there are several official splits."""
    ignore: tuple[str, ...] = ()
    layout: Literal["dataset", "file names", "attributes"] = "dataset"
    categories: int | None = None
    """In the whole benchmark, as `images` is: a result on anything else says so."""
    images: int | None = None


@dataclass(frozen=True)
class Attributes:
    samples: list[Sample]
    names: list[str]
    votes: NDArray[np.float64]
    """Images × attributes: the share of the votes that were for it."""


def load_benchmark(name: Path | str) -> Benchmark:
    path = manifests.locate("benchmarks", name)
    benchmark = manifests.read_settings(path, Benchmark)
    counts = (benchmark.train, benchmark.repeats, 1 if benchmark.test is None else benchmark.test)
    if min(counts) < 1 or benchmark.repeats > MOST_REPEATS:
        raise PlacesbuildError(f"{path}: train and test must be 1 or more, and repeats from 1 to {MOST_REPEATS}.")
    return benchmark


def benchmark_called(folder: str) -> Benchmark | None:
    shipped = map(load_benchmark, manifests.bundled("benchmarks", ".toml").values())
    return next((one for one in shipped if category_key(folder) in map(category_key, one.folders)), None)


def read_partitions(path: Path, benchmark: Benchmark | None) -> tuple[Photos, NDArray[np.uint8]]:
    """The photos, and for each official partition the split of each one listed. Most datasets have one partition."""
    pattern = benchmark.partitions if benchmark else None
    lists = sorted([*path.glob(pattern), *path.glob(f"*/{pattern}")]) if pattern else []
    if lists:
        partitions = [{one.origin: one for one in _partition(training, path)} for training in lists]
        samples = {origin: one for partition in partitions for origin, one in partition.items()}
        photos = list_photos(samples.values())
        numbers: dict[str | None, int] = {name: number for number, name in enumerate(SPLITS)}
        splits = np.array(
            [
                [numbers.get(own[key].split, NO_SPLIT) if key in own else NO_SPLIT for key in samples]
                for own in partitions
            ],
            np.uint8,
        )
    else:
        by_file = benchmark and benchmark.layout == "file names" and (path / "JPEGImages").is_dir()
        photos = list_photos(_named_by_file(path / "JPEGImages") if by_file else open_dataset(path).samples())
        splits = photos.splits[None]
    ignored = set(map(category_key, benchmark.ignore if benchmark else ()))
    return photos[
        photos.labels({name: 0 for name in photos.category_names if category_key(name) in ignored}) < 0
    ], splits


def _partition(training: Path, path: Path) -> Iterator[Sample]:
    """A list of paths, and its twin with `Test` for `Train`."""
    return read_lists([training, training.with_name(training.name.replace("Train", "Test"))], path)()


def _named_by_file(folder: Path) -> list[Sample]:
    """`riding_a_bike_017.jpg` is of the category `riding_a_bike`."""
    names = filter(may_be_image, scan(folder)[1])
    return [Sample(FileRef(str(folder / name)), str(folder / name), name.rpartition("_")[0]) for name in names]


def read_attributes(path: Path) -> Attributes:
    """SUN Attribute's three MATLAB files, with `images/` beside them or beside their folder."""
    from scipy.io import loadmat

    votes_file = next(iter(sorted([*path.glob(_VOTES), *path.glob(f"*/{_VOTES}")])), None)
    if votes_file is None:
        raise PlacesbuildError(f"{path} lacks SUN Attribute's {_VOTES}.")
    folder = votes_file.parent
    root = next((place / "images" for place in (folder, folder.parent) if (place / "images").is_dir()), None)
    if root is None:
        raise PlacesbuildError(f"SUN Attribute's images/ folder is neither in {folder} nor beside it.")
    try:
        files, names = (
            [str(cell.item()) for cell in loadmat(folder / f"{key}.mat")[key].ravel()]
            for key in ("images", "attributes")
        )
        votes = np.asarray(loadmat(votes_file)["labels_cv"], np.float64)
    except Exception as error:  # SciPy raises many kinds on a damaged file.
        raise PlacesbuildError(f"The MATLAB files in {folder} are not SUN Attribute's ({error}).") from None
    if votes.shape != (len(files), len(names)):
        raise PlacesbuildError(f"{votes_file} does not have a row for each image and a column for each attribute.")
    paths = [str(root / inside(file.lstrip("/"), str(folder / "images.mat"))) for file in files]
    return Attributes([Sample(FileRef(file), file, "") for file in paths], names, votes)
