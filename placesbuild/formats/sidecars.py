"""The small files that label an image in WebDataset and img2dataset output: `.json` and `.cls`."""

import json
from collections.abc import Mapping
from typing import Any

from placesbuild.errors import PlacesbuildError
from placesbuild.formats.columns import by_meaning

SIDECARS = ("json", "cls")


def read_sidecars(files: Mapping[str, bytes], where: str) -> dict[str, Any]:
    """Values by meaning, from the files' contents by extension."""
    texts = {extension: data.decode("utf-8-sig", errors="replace").strip() for extension, data in files.items()}
    try:
        record = json.loads(texts.get("json") or "{}")
    except ValueError:
        raise PlacesbuildError(f"{where}: its .json file is not valid JSON.") from None
    record = record if isinstance(record, dict) else {}
    if number := texts.get("cls"):
        record.setdefault("cls", int(number) if number.removeprefix("-").isdecimal() else number)
    return by_meaning(record)
