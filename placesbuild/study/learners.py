"""The classifiers of a cross-dataset evaluation: an SVM on fixed features, or a network trained afresh."""

from collections.abc import Callable, Sequence

import numpy as np

from placesbuild.formats.survey import Photo
from placesbuild.learn.features import Features
from placesbuild.learn.recipes import Recipe
from placesbuild.learn.svm import Rows, fit_svm
from placesbuild.study.scoring import Labels

Learner = Callable[[Rows, Labels, Rows], Labels]
"""Given training rows, their labels and test rows, the labels that it predicts for the test rows."""


def svm_learner(features: Features, c: float) -> Learner:
    return lambda train, labels, test: fit_svm(features, labels, c=c, rows=train).predict(features, test)


def cnn_learner(photos: Sequence[Photo], recipe: Recipe, seed: int) -> Learner:
    import torch

    from placesbuild.learn.fit import fit
    from placesbuild.learn.inference import infer
    from placesbuild.learn.models import Normalise

    def learn(train: Rows, labels: Labels, test: Rows) -> Labels:
        relabelled = [
            photos[row]._replace(sample=photos[row].sample._replace(category=str(label)))
            for row, label in zip(train, labels, strict=True)
        ]
        model = fit(relabelled, [], [str(label) for label in range(labels.max() + 1)], recipe, seed)
        network = torch.nn.Sequential(Normalise(model.preprocessing), model.network)
        scores = infer(network, model.preprocessing.pixels, [photos[row].ref for row in test])
        return np.concatenate([some.argmax(axis=1) for some in scores])

    return learn
