"""The chance that each label is right.

An image's true class is hidden: one of the categories, nothing of the kind, or not a photograph. Its label,
the image-text model and people's answers are noisy witnesses of that class. Expectation-maximisation learns
how labels go wrong in each category, and a student that predicts the class from the other images alone.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import softmax

from placesbuild.curate.screening.student import Predictor, Student
from placesbuild.learn.features import Features
from placesbuild.workspace.answers import SLIP

Labels = NDArray[np.int64]

OUTSIDE_CLASSES = 2
"""After the categories come `nothing of the kind`, then `not a photograph`."""

_ROUNDS = 4
_NOISE_STEPS = 8
# In images: how strongly a class is held to the pool's overall rate of wrong labels.
_NOISE_PRIOR = 30.0
# In logits: the expected gap between the best class and the worst, and how far from that the fit may stray.
_SHARPNESS = 8.0
_SPREAD = 3.0
# The witnesses tend to err on the same images, so their product is too sure. This power makes its chances come true.
_MODESTY = 0.7
_TINY = 1e-12


@dataclass(frozen=True)
class Lesson:
    """The images that screening learns from."""

    features: Features
    labels: Labels
    categories: int
    testimony: Features
    """Images × classes: the likelihood of what the image-text model saw. A row of ones where it did not look."""
    answers: NDArray[np.int8]
    """A person's verdict on the label: 1, -1, or 0 for none."""


class Beliefs(NamedTuple):
    chance: Features
    """That the label is right, leaving aside any answer about that image."""
    alternative: Labels
    """The likeliest class if it is not."""


class _Calibration(NamedTuple):
    sharpness: float
    bias: Features
    noise: Features
    """Labels × classes: the chance that an image of that class gets that label."""

    def joint(self, scores: Features, labels: Labels) -> Features:
        return np.asarray(softmax(self.sharpness * scores + self.bias, axis=1) * self.noise[labels], np.float32)


@dataclass(frozen=True)
class Screener:
    beliefs: Beliefs
    """About the lesson's own images, each from a student that has not seen it."""
    _predictor: Predictor
    _calibration: _Calibration

    def __call__(self, features: Features, labels: Labels) -> Beliefs:
        """Judge a block of images from outside the lesson."""
        return _beliefs(self._calibration.joint(self._predictor(features), labels), labels)


def learn(lesson: Lesson) -> Screener:
    labels, classes = lesson.labels, lesson.categories + OUTSIDE_CLASSES
    own = np.eye(classes, dtype=np.float32)[labels]
    agrees = own == (lesson.answers > 0)[:, None]
    answered = np.where((lesson.answers == 0)[:, None], 1, np.where(agrees, 1 - SLIP, SLIP)).astype(np.float32)
    witnesses = lesson.testimony * answered
    student = Student(lesson.features, classes)
    targets = _first_targets(lesson, own, witnesses)
    for _ in range(_ROUNDS):
        scores = student.held_out(targets)
        calibration = _calibrate(scores, labels, witnesses)
        joint = calibration.joint(scores, labels)
        taught, targets = targets, _normalised(joint * witnesses)
    return Screener(_beliefs(joint * lesson.testimony, labels), student.predictor(taught), calibration)


def _first_targets(lesson: Lesson, own: Features, witnesses: Features) -> Features:
    """Start from what the image-text model saw, since most labels of a category can be wrong in one way."""
    seen = np.ptp(lesson.testimony, axis=1) > 0
    others = own.shape[1] - 1
    targets = _normalised((own + (1 - own) * np.where(seen, 1, SLIP)[:, None] / others) * witnesses)
    vouched = np.isin(lesson.labels, lesson.labels[seen]) & ~seen
    if vouched.any():
        student = Student(lesson.features[seen], own.shape[1])
        labels = lesson.labels[seen]
        calibration = _calibrate(student.held_out(targets[seen]), labels, witnesses[seen])
        scores = student.predictor(targets[seen])(lesson.features[vouched])
        targets[vouched] = _normalised(calibration.joint(scores, lesson.labels[vouched]) * witnesses[vouched])
    return targets


def _calibrate(scores: Features, labels: Labels, witnesses: Features) -> _Calibration:
    """Turn scores into probabilities, so that the labels and the other witnesses are as likely as can be."""
    # Noisy targets give low scores, so the unit is the usual lead of the best class.
    unit = max(float(np.ptp(scores, axis=1).mean()), 0.1)
    scores = scores / unit
    noise = _noise(_normalised(softmax(_SHARPNESS * scores, axis=1) * witnesses), labels)
    likelihood = noise[labels] * witnesses

    def loss(parameters: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        sharpness, bias = parameters[0], parameters[1:]
        prior = softmax(np.float32(sharpness) * scores + bias.astype(np.float32), axis=1)
        joint = prior * likelihood
        total = joint.sum(axis=1, keepdims=True) + _TINY
        slope = prior - joint / total
        # Weak Gaussian priors keep both finite where classes separate perfectly or have no image.
        penalty = ((sharpness - _SHARPNESS) / _SPREAD) ** 2 / 2 + (bias**2).sum() / 8
        gradient = np.r_[(slope * scores).sum() + (sharpness - _SHARPNESS) / _SPREAD**2, slope.sum(axis=0) + bias / 4]
        return penalty - np.log(total).sum(dtype=np.float64), gradient

    start = np.r_[_SHARPNESS, np.zeros(scores.shape[1])]
    bounds = [(0, None)] + [(None, None)] * scores.shape[1]
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 30}).x
    calibration = _Calibration(float(best[0]), best[1:].astype(np.float32), noise)
    evidence = softmax(calibration.sharpness * scores + calibration.bias, axis=1) * witnesses
    for _ in range(_NOISE_STEPS):
        noise = _noise(_normalised(evidence * noise[labels]), labels)
    return _Calibration(calibration.sharpness / unit, calibration.bias, noise)


def _noise(posterior: Features, labels: Labels) -> Features:
    categories = posterior.shape[1] - OUTSIDE_CLASSES
    counts = np.zeros((categories, posterior.shape[1]))
    np.add.at(counts, labels, posterior)
    right = (counts.trace() + 1) / (counts[:, :categories].sum() + 2)
    usual = np.full(counts.shape, 1 / categories)
    usual[:, :categories] = (1 - right) / max(categories - 1, 1)
    np.fill_diagonal(usual, right)
    counts += _NOISE_PRIOR * usual
    return np.asarray(counts / counts.sum(axis=0), np.float32)


def _normalised(weights: Features) -> Features:
    weights = weights + _TINY
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def _beliefs(weights: Features, labels: Labels) -> Beliefs:
    posterior, rows = _normalised(_normalised(weights) ** _MODESTY), np.arange(len(labels))
    chance = posterior[rows, labels]
    posterior[rows, labels] = -1
    return Beliefs(chance, posterior.argmax(axis=1))
