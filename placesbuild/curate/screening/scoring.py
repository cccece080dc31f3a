"""From a workspace to a lesson, and from the lesson to a score for every label."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from placesbuild.curate.screening.decision import OUTSIDE_CLASSES, Lesson, learn
from placesbuild.curate.screening.settings import NO_TEACHER, ScreenSettings
from placesbuild.curate.screening.teacher import ask_teacher, teacher_sample
from placesbuild.errors import PlacesbuildError
from placesbuild.learn.extractors import ModelFeatures
from placesbuild.learn.features import embed
from placesbuild.learn.image_text import ImageTextFeatures
from placesbuild.workspace.catalogue import Workspace
from placesbuild.workspace.reading import categories
from placesbuild.workspace.rules import Opinion
from placesbuild.workspace.scores import Label, Score, answered_labels, label_blocks, sampled_labels

REASONS = ("another category", "nothing of the kind", "not a photograph")

_LESSON_IMAGES = 8000
_LESSON_IMAGES_PER_CATEGORY = 80
_MOST_ANSWERS = 20_000
_BLOCK = 8192  # images
# A release counts an image as verified by a model only if the model is this sure.
_VOUCHED = 0.9
# Fewer images than this teach nothing about a category.
_FEWEST_TO_JUDGE = 10


class Scoring:
    """Learns when it is made. It only reads the workspace."""

    def __init__(self, workspace: Workspace, settings: ScreenSettings) -> None:
        self._workspace, self._settings = workspace, settings
        self._extractor = ModelFeatures(settings.model)
        known = categories(workspace)
        answers = answered_labels(workspace, _MOST_ANSWERS)
        per_category = max(_LESSON_IMAGES // max(len(known), 1), _LESSON_IMAGES_PER_CATEGORY, 2 * settings.sample)
        sampled = sampled_labels(workspace, per_category)
        if not sampled:
            raise PlacesbuildError(f"{workspace.path} holds no images to screen.")
        self._extractor.check()
        ids = sorted({label.category_id for label in (*sampled, *answers)}, key=lambda id: known[id].name)
        self.categories = {id: known[id] for id in ids}
        self.answers = len(answers)
        self._ids, self._classes = ids, {id: number for number, id in enumerate(ids)}

        taught = self._one_for_each_group([*sampled, *answers], answers)
        labels = np.array([self._classes[label.category_id] for label in taught])
        testimony = np.ones((len(taught), len(ids) + OUTSIDE_CLASSES), np.float32)
        believed = np.zeros(len(ids), bool)
        self.not_recognised: list[str] = []
        if settings.teacher != NO_TEACHER:
            # Answers have no say in the sample, so that learning from them needs no more of the slow model.
            shown = self._one_for_each_group(sampled, {})
            classes = np.array([self._classes[label.category_id] for label in shown])
            chosen = teacher_sample(classes, len(ids), settings.sample)
            teacher = ImageTextFeatures(settings.teacher)
            seen, believed = ask_teacher(
                teacher, [shown[row] for row in chosen], classes[chosen], list(self.categories.values())
            )
            rows = {label.group: row for row, label in enumerate(taught)}
            testimony[[rows[shown[row].group] for row in chosen]] = seen
            self.not_recognised = [known[id].name for id, trust in zip(ids, believed, strict=True) if not trust]
        self.witnessed = bool(believed.any() or answers)
        """Whether it had more to go by than the labels."""
        sizes = Counter(label.category_id for label in taught)
        comparable = len(ids) > 1 or self.witnessed
        self._judgeable = {
            id
            for id, trust in zip(ids, believed, strict=True)
            if trust or (comparable and sizes[id] >= _FEWEST_TO_JUDGE)
        }
        features = np.asarray(embed(taught, self._extractor))
        signs = np.array([{True: 1, False: -1, None: 0}[answers.get(label)] for label in taught], np.int8)
        self._screener = learn(Lesson(features, labels, len(ids), testimony, signs))
        beliefs = zip(*(column.tolist() for column in self._screener.beliefs), strict=True)
        self._held_out = {(label.group, label.category_id): row for label, row in zip(taught, beliefs, strict=True)}

    def blocks(self) -> Iterator[list[Score]]:
        for block in label_blocks(self._workspace, _BLOCK):
            beliefs = {label: self._held_out.get((label.group, label.category_id)) for label in block}
            # A person may have put an image in an empty category since the lesson.
            if rest := [label for label in block if not beliefs[label] and label.category_id in self._classes]:
                classes = np.array([self._classes[label.category_id] for label in rest])
                chances, alternatives = self._screener(embed(rest, self._extractor), classes)
                beliefs.update(zip(rest, zip(chances.tolist(), alternatives.tolist(), strict=True), strict=True))
            yield [self._score(label, *belief) for label, belief in beliefs.items() if belief]

    def _score(self, label: Label, chance: float, alternative: int) -> Score:
        if label.category_id not in self._judgeable:
            return Score(label.image_id, label.category_id, 0.5, 0.5, None, None)
        outside = alternative - len(self._ids)
        rival = self._ids[alternative] if outside < 0 else None
        if chance < self._settings.threshold:
            rejection = Opinion("model", False, REASONS[max(outside + 1, 0)])
            return Score(label.image_id, label.category_id, chance, chance, rival, rejection)
        opinion = Opinion("model", True, "") if chance >= _VOUCHED else None
        return Score(label.image_id, label.category_id, chance, 1 - chance, rival, opinion)

    def _one_for_each_group(self, labels: Sequence[Label], answers: Mapping[Label, bool]) -> list[Label]:
        """In the order of their digests. A copy left in would tell the student the answer for its twin."""

        def order(label: Label) -> tuple[bytes, int]:
            return label.measurement.digest, self._classes[label.category_id]

        chosen: dict[int, Label] = {}
        for label in sorted(labels, key=lambda label: (not answers.get(label), label not in answers, order(label))):
            chosen.setdefault(label.group, label)
        return sorted(chosen.values(), key=order)
