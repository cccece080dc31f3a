"""What the image-text model says of a sample, as evidence about each image's true class."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from placesbuild.categories import Category
from placesbuild.curate.screening import prompts
from placesbuild.curate.screening.decision import Labels
from placesbuild.imaging.refs import Picture
from placesbuild.learn.features import Features, embed, unit_rows
from placesbuild.learn.image_text import ImageTextFeatures

_FEWEST_CATEGORIES = 10
_BLUNDERS = 0.1
"""The share of images on which the teacher's word means nothing."""
# With no more of a category's images fitting its phrase, the likelier fault is in the phrase: `class_7`, say.
_LEAST_RECOGNISED = 0.1
# In logits. A rival sentence can win by luck, or by naming the same thing more exactly ("house" for a suburb). It
# must lead by this much more than it does on the category's best images, where a lead up to the limit is excused.
_LEEWAY = 3.5
_LARGEST_EXCUSE = 5.0
# A cosine of sentences. "theater" is no rival to "movie theater interior"; "bathroom" is one to "kitchen".
_SYNONYM = 0.65


def teacher_sample(labels: Labels, categories: int, per_category: int) -> NDArray[np.intp]:
    """The rows to show, of images in random order: the first of all, and the first of each category."""
    chosen = np.arange(len(labels)) < per_category * max(categories, _FEWEST_CATEGORIES)
    for category in range(categories):
        chosen[np.flatnonzero(labels == category)[: (per_category + 1) // 2]] = True
    return np.flatnonzero(chosen)


def ask_teacher(
    teacher: ImageTextFeatures, pictures: Sequence[Picture], labels: Labels, categories: Sequence[Category]
) -> tuple[Features, NDArray[np.bool_]]:
    """Each picture's testimony, and for each category whether the teacher is believed."""
    phrases = [prompts.phrase(category) for category in categories]
    kinds = [kind for kind in prompts.NOT_PHOTOGRAPHS if kind not in phrases]
    texts = [*map(prompts.photograph_of, [*phrases, *prompts.OTHER_THINGS]), *map(prompts.picture_that_is, kinds)]
    own, rivals, graphics = np.split(teacher.sentences(texts), np.cumsum([len(phrases), len(prompts.OTHER_THINGS)]))
    centre = rivals.mean(axis=0)
    rivals = rivals[(unit_rows(own - centre) @ unit_rows(rivals - centre).T).max(axis=0) < _SYNONYM]
    images = embed(pictures, teacher)
    return testimony(images @ own.T, images @ rivals.T, images @ graphics.T, labels)


def testimony(
    own: Features, rivals: Features, graphics: Features, labels: Labels
) -> tuple[Features, NDArray[np.bool_]]:
    """From the logits of the categories, of other things and of kinds of graphics."""
    categories, labelled = own.shape[1], own[np.arange(len(labels)), labels]
    outside = np.column_stack([logits.max(axis=1, initial=-np.inf) for logits in (rivals, graphics)])
    lead = outside.max(axis=1) - labelled
    fits = (labelled == own.max(axis=1)) & (lead <= _LARGEST_EXCUSE)
    believed = np.bincount(labels, fits, categories) > _LEAST_RECOGNISED * np.bincount(labels, minlength=categories)
    excuse = np.zeros(categories)
    for category in np.flatnonzero(believed):
        excuse[category] = np.quantile(lead[labels == category], _LEAST_RECOGNISED).clip(0, _LARGEST_EXCUSE)
    logits = np.column_stack([own, outside - _LEEWAY - excuse[labels, None]])
    likelihood = (1 - _BLUNDERS) * softmax(logits, axis=1) * logits.shape[1] + _BLUNDERS
    likelihood[:, np.flatnonzero(~believed)] = 1
    likelihood[~believed[labels]] = 1
    return likelihood.astype(np.float32), believed
