"""A workspace's kept images as a dataset."""

from collections.abc import Callable, Iterator
from pathlib import Path

from placesbuild.formats.dataset import Sample
from placesbuild.workspace.catalogue import is_workspace, open_workspace
from placesbuild.workspace.reading import kept_images


def read(path: Path) -> Callable[[], Iterator[Sample]] | None:
    def samples() -> Iterator[Sample]:
        with open_workspace(path) as workspace:
            for image in kept_images(workspace):
                yield Sample(
                    ref=image.ref,
                    origin=image.origin,
                    category=image.category,
                    measurement=image.measurement,
                    credit=image.credit,
                    source=image.source,
                    adjective=image.adjective,
                )

    return samples if is_workspace(path) else None
