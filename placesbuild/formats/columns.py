"""What the columns of a table, or the keys of a record, mean."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import lru_cache
from typing import Any

from placesbuild.provenance import Credit
from placesbuild.tables import column_key

CREDIT_COLUMNS = tuple(field.name for field in fields(Credit))
# In order of preference: a name is better than a number.
_LABELS = (  # noqa: SIM905
    "category categoryname classname labelname label class scene labels finelabel target breed species type "
    "categoryid classid labelid cls y"
).split()
_OTHER_SPELLINGS = {
    "split": ("split", "set", "subset", "partition", "usage"),
    "license": ("license", "licence"),
    "license_url": ("licenseurl", "licenceurl"),
    "author": ("author", "creator", "photographer"),
}
_MEANINGS = {
    "label": _LABELS,
    **{name: (name,) for name in (*CREDIT_COLUMNS, "source", "adjective")},
    **_OTHER_SPELLINGS,
}


@lru_cache(maxsize=64)
def meanings(headings: tuple[str, ...]) -> dict[str, str]:
    """The heading for each meaning that has one: `label`, `split`, `source`, `adjective` and the credit's parts."""
    by_key = {column_key(heading): heading for heading in reversed(headings)}
    found = {meaning: [by_key[key] for key in keys if key in by_key] for meaning, keys in _MEANINGS.items()}
    if {"caption", "errormessage"} <= by_key.keys():  # img2dataset's --caption_col is often given the class.
        found["label"].append(by_key["caption"])
    return {meaning: matches[0] for meaning, matches in found.items() if matches}


def by_meaning(record: Mapping[str, Any]) -> dict[str, Any]:
    return {meaning: record[heading] for meaning, heading in meanings(tuple(record)).items()}


def provenance(values: Mapping[str, Any]) -> dict[str, Any]:
    """The `credit`, `source` and `adjective` of a Sample, from values by meaning."""

    def texts(names: Iterable[str]) -> list[str]:
        return [str(values.get(name) or "") for name in names]

    source, adjective = texts(("source", "adjective"))
    return {"credit": Credit(*texts(CREDIT_COLUMNS)), "source": source, "adjective": adjective}
