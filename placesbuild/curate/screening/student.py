"""The fast model: kernel ridge regression, whose leave-one-out predictions have a closed form."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from placesbuild.learn.features import Features

# The kernel is taken against this many images (Nyström's method), so that cost is linear in the rest.
_LANDMARKS = 1024
_LANDMARKS_PER_CLASS = 8
_RIDGE = 1.0
_JITTER = 1e-3


@dataclass(frozen=True)
class Kernel:
    landmarks: Features
    width: float
    """A squared distance."""

    def __call__(self, features: Features) -> Features:
        """The features are unit vectors."""
        likeness = features @ self.landmarks.T
        likeness -= 1
        likeness *= 2 / self.width
        return np.asarray(np.exp(likeness, out=likeness), np.float32)


@dataclass(frozen=True)
class Predictor:
    kernel: Kernel
    weights: Features
    offset: Features

    def __call__(self, features: Features) -> Features:
        return self.kernel(features) @ self.weights + self.offset


class Student:
    """Factorises once for a set of images; each new set of targets then costs two matrix products."""

    def __init__(self, features: Features, classes: int) -> None:
        count = min(len(features), max(_LANDMARKS, _LANDMARKS_PER_CLASS * classes))
        landmarks = features[np.linspace(0, len(features) - 1, count).astype(int)]
        mean_squared_distance = 2 * float(features.var(axis=0).sum())
        self._kernel = Kernel(landmarks, max(mean_squared_distance, 1e-2))
        identity = np.eye(count, dtype=np.float32)
        self._whitening = cholesky(self._kernel(landmarks) + _JITTER * identity, lower=True)
        basis = solve_triangular(self._whitening, self._kernel(features).T, lower=True, overwrite_b=True)
        self._gram = cholesky(basis @ basis.T + _RIDGE * identity, lower=True)
        self._basis = solve_triangular(self._gram, basis, lower=True, overwrite_b=True)
        self._leverage = np.einsum("ij,ij->j", self._basis, self._basis)[:, None]

    def held_out(self, targets: Features) -> Features:
        """For each image, the prediction of a model that was fitted to all the others."""
        offset = targets.mean(axis=0)
        centred = targets - offset
        fitted = self._basis.T @ (self._basis @ centred)
        return np.asarray((fitted - self._leverage * centred) / (1 - self._leverage) + offset, np.float32)

    def predictor(self, targets: Features) -> Predictor:
        offset = targets.mean(axis=0)
        weights = self._basis @ (targets - offset)
        for factor in (self._gram, self._whitening):
            weights = solve_triangular(factor, weights, lower=True, trans="T")
        return Predictor(self._kernel, weights, offset)
