"""The review queue: the questions whose answers are likeliest to mend a verdict."""

from collections import Counter
from collections.abc import Sequence

from placesbuild.workspace.answers import SLIP
from placesbuild.workspace.questions import Doubted

# A person who has said the same twice is not asked a third time.
_SETTLED = 2
# Screening is wrong more often than its most extreme chances claim.
_SUREST = 0.999
# Questions nearly as useful as the batch's last may take its place, so that a page holds one category.
_NEARLY = 0.85


def usefulness(label: Doubted) -> float:
    """The chance that the label's present verdict is wrong, given screening's score and the answers so far."""
    if max(label.yes, label.no) >= _SETTLED:
        return 0.0
    chance = min(max(label.chance, 1 - _SUREST), _SUREST)
    odds = chance / (1 - chance) * ((1 - SLIP) / SLIP) ** (label.yes - label.no)
    return (1 if label.kept else odds) / (1 + odds)


def most_useful(labels: Sequence[Doubted], count: int) -> list[Doubted]:
    """One of each group of copies, and none where a person would slip more often than the verdict is wrong."""
    best: dict[int, Doubted] = {}
    for label in sorted(labels, key=usefulness, reverse=True):
        if usefulness(label) >= SLIP:
            best.setdefault(label.group, label)
    ranked = list(best.values())
    if len(ranked) <= count:
        return ranked
    last = usefulness(ranked[count - 1])
    certain = [label for label in ranked if usefulness(label) > last / _NEARLY]
    near = [label for label in ranked[len(certain) :] if usefulness(label) >= last * _NEARLY]
    sizes = Counter(label.category_id for label in certain + near)
    near.sort(key=lambda label: (-sizes[label.category_id], label.category_id))
    return sorted((certain + near)[:count], key=usefulness, reverse=True)
