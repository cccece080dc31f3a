"""Samples from records with named fields: Parquet rows and JSON sidecars."""

from collections.abc import Mapping
from typing import Any

from placesbuild.formats.class_names import name_of
from placesbuild.formats.columns import provenance
from placesbuild.formats.dataset import Sample
from placesbuild.formats.layout import Unusable, split_called
from placesbuild.imaging.refs import ImageRef


def sample_of(
    ref: ImageRef, origin: str, split: str | None, values: Mapping[str, Any], names: dict[int, str]
) -> Sample | None:
    """From values by meaning. None where there is no label, which Hugging Face writes as -1."""
    label = values.get("label")
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if not isinstance(label, int | str | None):
        raise Unusable(f"{origin}: the label {label!r} is neither one name nor one class number.")
    if label in (None, -1) or not str(label).strip():
        return None
    category = name_of(label, names, origin) if isinstance(label, int) else str(label).strip()
    return Sample(ref, origin, category, split_called(str(values.get("split"))) or split, **provenance(values))
