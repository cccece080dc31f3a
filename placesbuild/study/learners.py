"""The classifiers of a cross-dataset evaluation: an SVM on fixed features, or a network trained afresh."""

from collections.abc import Callable

import numpy as np

from placesbuild.formats.photos import Photos
from placesbuild.learn.features import Features
from placesbuild.learn.recipes import Recipe
from placesbuild.learn.svm import fit_svm
from placesbuild.strata import Rows
from placesbuild.study.scoring import Labels

Learner = Callable[[Rows, Labels, Rows], Labels]
"""Given training rows, their labels and test rows, the labels that it predicts for the test rows."""


def svm_learner(features: Features, c: float) -> Learner:
    return lambda train, labels, test: fit_svm(features, labels, c=c, rows=train).predict(features, test)


def cnn_learner(photos: Photos, recipe: Recipe, seed: int) -> Learner:
    import torch

    from placesbuild.learn.fit import fit
    from placesbuild.learn.inference import infer
    from placesbuild.learn.models import Normalise
    from placesbuild.learn.training.partition import Labelled

    def learn(train: Rows, labels: Labels, test: Rows) -> Labels:
        model = fit(Labelled(photos[train], labels), recipe, seed)
        network = torch.nn.Sequential(Normalise(model.preprocessing), model.network)
        scores = infer(network, model.preprocessing.pixels, photos[test].refs())
        return np.concatenate([some.argmax(axis=1) for some in scores])

    return learn
