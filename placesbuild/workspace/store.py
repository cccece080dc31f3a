"""The workspace's content-addressed files. Workers use this without the catalogue."""

import os
from typing import NamedTuple

from placesbuild.imaging.measurement import EXTENSIONS, Measurement


class Store(NamedTuple):
    root: str

    @property
    def incoming(self) -> str:
        """Where files are written before they are whole."""
        return f"{self.root}/incoming"

    def relative_path(self, digest: bytes, format: str) -> str:
        name = digest.hex()
        return f"images/{name[:2]}/{name}.{EXTENSIONS[format]}"

    def path(self, image: Measurement) -> str:
        return f"{self.root}/{self.relative_path(image.digest, image.format)}"

    def draft_path(self) -> str:
        return f"{self.incoming}/{os.urandom(12).hex()}"

    def write_draft(self, data: bytes) -> str:
        draft = self.draft_path()
        with open(draft, "wb") as stream:
            stream.write(data)
        return draft

    def adopt(self, draft: str, image: Measurement) -> None:
        """Move a whole file to its address."""
        path = self.path(image)
        try:
            os.replace(draft, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.replace(draft, path)
