"""What a release says of itself."""

from dataclasses import dataclass

from placesbuild.formats.release_files import ReleaseClass
from placesbuild.workspace.precision import Precision
from placesbuild.workspace.summary import Funnel


@dataclass(frozen=True)
class Description:
    """It holds no date and no local path, so that the same pool gives the same bytes anywhere."""

    name: str
    digest: str
    format: str
    images: str
    """Their size, in words."""
    rule: str
    seed: int
    copies_found_by: str
    classes: list[ReleaseClass]
    categories: dict[str, dict[str, int]]
    verified: dict[str, dict[str, int]]
    licenses: dict[str, int]
    funnel: Funnel
    precision: Precision | None
    """Of all the labels that the workspace keeps, where people have checked a random sample."""

    @property
    def total(self) -> int:
        return sum(self.licenses.values())

    @property
    def summary(self) -> str:
        return f"{self.total:,} images in {len(self.classes):,} categories, built with placesbuild."
