"""The categories and adjectives of a crawl: a built-in list, a file, or names as typed."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from placesbuild import manifests
from placesbuild.categories import Category, category_key, describe
from placesbuild.collect.word_lists import Entry, read_entries
from placesbuild.errors import UsageError
from placesbuild.tables import column_key

Spec = str | Path | Sequence[str]

_LONGEST_NAME = 200  # characters; the search services take little more
_FILE_SUFFIX = re.compile(r"\.(txt|text|csv|tsv|tab|lst|list|names|jsonl?|ya?ml|toml|xlsx?|ods|md|gz)$", re.IGNORECASE)
_PATH_START = re.compile(r"\.{1,2}[/\\]|~|/(?![a-z]/)|[A-Za-z]:[/\\]")


def load_categories(spec: Spec) -> list[Category]:
    """Read NAME, FILE or `a,b,c`, in order and without repeats. The items of a sequence are not split at commas."""
    categories: dict[str, Category] = {}
    for entry in _entries("categories", spec):
        known = describe(entry.name)
        categories.setdefault(
            category_key(entry.name),
            replace(
                known,
                phrase=entry.phrase or known.phrase,
                definition=entry.definition or known.definition,
                indoor=known.indoor if entry.indoor is None else entry.indoor,
            ),
        )
    if not categories:
        raise UsageError("No categories were given.")
    return list(categories.values())


def load_adjectives(spec: Spec) -> list[str]:
    """Read NAME, FILE, `a,b,c` or `none`, in order and without repeats."""
    if isinstance(spec, str) and spec.strip().lower() == "none":
        return []
    adjectives: dict[str, str] = {}
    for entry in _entries("adjectives", spec):
        adjective = unicodedata.normalize("NFC", entry.name).replace("_", " ")
        adjectives.setdefault(adjective.casefold(), adjective)
    adjectives.pop("none", None)
    return list(adjectives.values())


def _entries(kind: str, spec: Spec) -> list[Entry]:
    if isinstance(spec, Path):
        entries = read_entries(_existing(kind, spec))
    elif not isinstance(spec, str):
        entries = [entry for item in spec for entry in _expand(kind, item)]
    elif os.path.isfile(os.path.expanduser(spec)) and not _built_in(kind, spec):
        entries = read_entries(Path(spec).expanduser())
    elif len(items := re.split(r"[,，、\n]", spec)) > 1:
        entries = [entry for item in items for entry in _expand(kind, item)]
    else:
        _refuse_slips(kind, spec.strip())
        entries = _expand(kind, spec)
    for entry in entries:
        if len(entry.name) > _LONGEST_NAME or re.search(r"[\x00-\x1f\ud800-\udfff]", entry.name):
            raise UsageError(
                f"Names of {kind} are plain text of up to {_LONGEST_NAME} characters: {entry.name[:40]!r}..."
            )
    return entries


def _expand(kind: str, item: str) -> list[Entry]:
    name = " ".join(item.split())
    if shipped := _built_in(kind, name):
        return read_entries(shipped)
    if _FILE_SUFFIX.search(name):
        return read_entries(_existing(kind, Path(os.path.expanduser(item.strip()))))
    return [Entry(name)] if name else []


def _built_in(kind: str, name: str) -> Path | None:
    return manifests.bundled(kind, ".txt").get(re.sub(r"[ _-]", "", name.lower()))


def _existing(kind: str, path: Path) -> Path:
    if not os.path.isfile(path):
        raise UsageError(f"There is no file of {kind} at {path}.")
    return path


def _refuse_slips(kind: str, word: str) -> None:
    """A lone word that looks like a path, or nearly names a built-in list, is more likely a slip than a name."""
    hint = f"to search for those very words, write '{word},'"
    if _FILE_SUFFIX.search(word) or _built_in(kind, word):
        return
    if _PATH_START.match(word) or os.path.isdir(os.path.dirname(word)):
        raise UsageError(f"There is no file of {kind} at {word}; {hint}.")
    shipped = manifests.bundled(kind, ".txt")
    key = column_key(word)
    if get_close_matches(key, shipped, cutoff=0.8) or re.fullmatch(r"(places|sun|mit|imagenet)\d+k?", key):
        raise UsageError(f"'{word}' is not among the built-in {kind} ({', '.join(shipped)}); {hint}.")
