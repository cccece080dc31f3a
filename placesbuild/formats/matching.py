"""Matching categories across datasets: by normalised name, and by a map of synonyms and merges."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from placesbuild import manifests
from placesbuild.categories import category_key, plain_name
from placesbuild.errors import PlacesbuildError
from placesbuild.formats.layout import synset
from placesbuild.tables import column_key, read_rows

_FROM_HEADINGS = ("name", "from", "source", "synonym", "alias", "old", "original", "label", "class")
_TO_HEADINGS = ("category", "to", "target", "canonical", "new", "mapsto")
_SIMILAR = 0.8
_SHORTEST_PART = 4
_NAMES_SHOWN = 12


@dataclass(frozen=True)
class CategoryMap:
    targets: Mapping[str, str] = field(default_factory=dict)
    """The final name, by the key of each name that the map mentions."""

    def name(self, name: str) -> str:
        """The name after synonyms and merges."""
        return self.targets.get(category_key(synset(name) or name), plain_name(name))

    def key(self, name: str) -> str:
        """Equal for names of one category."""
        return category_key(self.name(name))


@dataclass(frozen=True)
class NearMiss:
    dataset: str
    name: str
    other_dataset: str
    other_name: str

    def __str__(self) -> str:
        return f"'{self.name}' ({self.dataset}) and '{self.other_name}' ({self.other_dataset})"


@dataclass(frozen=True)
class Matching:
    shared: dict[str, str]
    """The name to show, by key, in the order of the keys, for each category that every dataset has."""
    unmatched: dict[str, list[str]]
    """Each dataset's other categories."""
    near_misses: list[NearMiss]

    def require_shared(self) -> None:
        if self.shared:
            return
        held = "; ".join(f"{dataset} has {some_of(names, 4)}" for dataset, names in self.unmatched.items())
        alike = f", such as {some_of(list(map(str, self.near_misses)), 3)}" if self.near_misses else ""
        if any(synset(name) for names in self.unmatched.values() for name in names):
            alike += " (places-sun-imagenet is built in)"
        raise PlacesbuildError(f"The datasets share no category ({held}); --map can join names that differ{alike}.")

    def describe(self) -> list[str]:
        """Lines for people."""
        lines = [f"Shared categories ({len(self.shared)}): {some_of(list(self.shared.values())) or 'none'}."]
        lines += [f"Not matched in {name} ({len(own)}): {some_of(own)}." for name, own in self.unmatched.items() if own]
        if self.near_misses:
            lines.append(f"Near misses, which --map can join: {some_of(list(map(str, self.near_misses)))}.")
        return lines


def some_of(names: list[str], shown: int = _NAMES_SHOWN) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")


def load_map(name_or_file: Path | str | None) -> CategoryMap:
    """Read rows of `name,category`. Several names for one category merge; None gives the empty map."""
    if name_or_file is None:
        return CategoryMap()
    path = manifests.locate("maps", name_or_file, ".csv")
    steps: dict[str, str] = {}
    for line, name, target in _pairs(path):
        earlier = steps.setdefault(category_key(synset(name) or name), plain_name(target))
        if category_key(earlier) != category_key(target):
            raise PlacesbuildError(f"{path}, line {line}: '{name}' is mapped to both '{earlier}' and '{target}'.")
    if not steps:
        raise PlacesbuildError(f"{path} maps no names; each row needs a name and its category.")
    for target in list(steps.values()):
        steps.setdefault(category_key(target), target)
    return CategoryMap({key: _follow(key, steps, path) for key in steps})


def _pairs(path: Path) -> list[tuple[int, str, str]]:
    rows = list(read_rows(path))
    columns, width = (0, 1), 2
    for position, (_, cells) in enumerate(rows[:10]):
        keys = list(map(column_key, cells))
        source, target = ([keys.index(key) for key in keys if key in known] for known in (_FROM_HEADINGS, _TO_HEADINGS))
        if source and target:
            rows, columns, width = rows[position + 1 :], (source[0], target[0]), len(cells)
            break
    pairs = []
    for line, cells in rows:
        name, category = (cells[column] if column < len(cells) else "" for column in columns)
        if not name or not category or any(cells[width:]):
            raise PlacesbuildError(f"{path}, line {line}: expected a name and its category, not '{','.join(cells)}'.")
        pairs.append((line, name, category))
    return pairs


def _follow(key: str, steps: Mapping[str, str], path: Path) -> str:
    seen = {key}
    while (following := category_key(steps[key])) != key:
        if following in seen:
            raise PlacesbuildError(f"{path} maps '{steps[key]}' back to itself through other names.")
        seen.add(key := following)
    return steps[key]


def match_categories(names_by_dataset: Mapping[str, Iterable[str]], category_map: CategoryMap) -> Matching:
    """Find the categories that all of the datasets have. They are shown as the first dataset spells them."""
    keyed = {
        dataset: {category_map.key(name): category_map.name(name) for name in sorted(set(names), reverse=True)}
        for dataset, names in names_by_dataset.items()
    }
    first = next(iter(keyed.values()), {})
    shared = {key: first[key] for key in sorted(first) if all(key in own for own in keyed.values())}
    unmatched = {dataset: [own[key] for key in sorted(own.keys() - shared)] for dataset, own in keyed.items()}
    near_misses = [
        NearMiss(one, keyed[one][key], other, keyed[other][alike])
        for one, other in combinations(keyed, 2)
        for key, alike in _alike(sorted(keyed[one].keys() - keyed[other]), sorted(keyed[other].keys() - keyed[one]))
    ]
    return Matching(shared, unmatched, near_misses)


def _alike(keys: list[str], others: list[str]) -> Iterable[tuple[str, str]]:
    """Pair each key with one that is spelled nearly the same, or that begins with it. Numbers are never alike."""
    by_initial: dict[str, list[str]] = {}
    for other in others:
        if not (other.isdecimal() or synset(other)):
            by_initial.setdefault(other[0], []).append(other)
    for key in keys:
        choices = [] if key.isdecimal() or synset(key) else by_initial.get(key[0], [])
        close = difflib.get_close_matches(key, choices, 1, _SIMILAR) or [
            other
            for other in choices
            if min(len(key), len(other)) >= _SHORTEST_PART and (key.startswith(other) or other.startswith(key))
        ]
        if close:
            yield key, close[0]
