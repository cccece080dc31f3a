"""A build manifest: one TOML file that says what every stage does."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeVar

from placesbuild import manifests
from placesbuild.collect.settings import CrawlSettings
from placesbuild.curate.screening.settings import ScreenSettings
from placesbuild.errors import UsageError
from placesbuild.learn.defaults import DEFAULT_MODEL, DEFAULT_RECIPE
from placesbuild.release.settings import SplitSettings
from placesbuild.study.settings import DEFAULT_JUDGES, DEFAULT_PAIRS

Table = TypeVar("Table")


@dataclass(frozen=True)
class DedupeTable:
    against: tuple[str, ...] = ()
    hash_only: bool = False


@dataclass(frozen=True)
class DiversityTable:
    models: tuple[str, ...] = DEFAULT_JUDGES
    pairs: int = DEFAULT_PAIRS
    per_category: int | None = None


@dataclass(frozen=True)
class CrossEvalTable:
    model: str = DEFAULT_MODEL
    repeats: int | None = None
    per_category: int | None = None


@dataclass(frozen=True)
class TrainTable:
    recipe: str = DEFAULT_RECIPE
    model: str | None = None
    epochs: int | None = None
    crops: int = 1
    """For the evaluation."""


@dataclass(frozen=True)
class Manifest:
    title: str = ""
    note: str = ""
    """Shown at the top of the report."""
    out: str = ""
    seed: int = 0
    min_size: int | None = None
    add: tuple[str, ...] = ()
    compare_with: tuple[str, ...] = ()
    map: str | None = None
    skip: tuple[Literal["screen", "diversity", "cross_eval", "train"], ...] = ()
    crawl: CrawlSettings | None = None
    dedupe: DedupeTable = DedupeTable()
    screen: ScreenSettings = field(default_factory=ScreenSettings)
    split: SplitSettings = field(default_factory=SplitSettings)
    diversity: DiversityTable = DiversityTable()
    cross_eval: CrossEvalTable = CrossEvalTable()
    train: TrainTable = TrainTable()


def load_manifest(name: Path | str) -> Manifest:
    """Read a manifest, with its paths made absolute and what its stages share handed down to them.

    Paths start at the manifest's folder, or at the current one for a manifest that is built in.
    """
    path = manifests.locate("builds", name).resolve()
    base = Path.cwd() if path.is_relative_to(manifests.ROOT.resolve()) else path.parent
    read = manifests.read_settings(path, Manifest)
    if not (read.crawl or read.add):
        raise UsageError(f"{path} brings no images: it needs a [crawl] table or an `add` list.")

    def located(table: Table, paths: Sequence[str] = (), names_or_paths: Sequence[str] = ()) -> Table:
        def resolve(value: object, always: bool) -> object:
            if isinstance(value, tuple):
                return tuple(resolve(item, always) for item in value)
            if not isinstance(value, str | Path):
                return value
            full = base / Path(value).expanduser()
            # A folder of photographs may share its name with a built-in list; only a run is a folder.
            return str(full) if always or full.is_file() or any(full.glob("*.safetensors")) else value

        changes = {key: resolve(getattr(table, key), key in paths) for key in (*paths, *names_or_paths)}
        return replace(table, **changes)  # type: ignore[type-var]

    read = located(replace(read, out=read.out or f"{path.stem}-build"), ["out", "add", "compare_with"], ["map"])
    split = located(read.split, ["common_with", "like"], ["preset", "map"])
    crawl = read.crawl and located(read.crawl, ["urls"], ["categories", "adjectives"])
    return replace(
        read,
        title=read.title or path.stem,
        crawl=replace(crawl, min_size=read.min_size) if crawl and crawl.min_size is None else crawl,
        dedupe=located(read.dedupe, ["against"]),
        screen=located(read.screen, names_or_paths=["model"]),
        split=replace(
            split,
            seed=split.seed or read.seed,
            map=split.map or (read.map if split.common_with else None),
            name=split.name or read.title or None,
            hash_only=split.hash_only or read.dedupe.hash_only,
        ),
        diversity=located(read.diversity, names_or_paths=["models"]),
        cross_eval=located(read.cross_eval, names_or_paths=["model"]),
        train=located(read.train, names_or_paths=["recipe", "model"]),
    )
