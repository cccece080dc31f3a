"""A linear SVM with LIBLINEAR's objective, solved for all classes at once.

For each class it minimises (|w|² + b²) / 2 + C · Σ max(0, 1 − y (w·x + b))², by L-BFGS with a line search.
Each step is two matrix products, so the same code runs on NumPy arrays and on a GPU's tensors.
"""

import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from placesbuild.learn.features import Features
from placesbuild.progress import progress
from placesbuild.strata import Rows

Array = Any
"""A NumPy array or a torch tensor."""

TOLERANCE = 1e-3
"""The solver stops once the duality gap proves the objective to be within this share of its minimum."""
_MOST_STEPS = 2000
_REMEMBERED_STEPS = 8
_NEWTON_STEPS = 2
_WHITENED_DIRECTIONS = 96
_WHITENING_SAMPLE = 2048  # rows
_BLOCK_ROWS = 2048
_GPU_BLOCK_ROWS = 32768
_LARGEST_COPY = _LARGEST_STATE = 2**30  # bytes
_STATE_BYTES = 9  # for each row and class: the slack, its change and the sign
# Multiplications in one product. Below this the fit is over before torch would have loaded.
_WORTH_A_GPU = 2e9
_TINY = 1e-30

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LinearSvm:
    weights: Features
    """Dimensions × classes."""
    bias: Features
    steps: int

    def scores(self, features: Features, rows: Rows | None = None) -> Features:
        rows = np.arange(len(features)) if rows is None else rows
        return np.concatenate([features[some] @ self.weights + self.bias for some in _split(rows, _BLOCK_ROWS)])

    def predict(self, features: Features, rows: Rows | None = None) -> NDArray[np.int64]:
        rows = np.arange(len(features)) if rows is None else rows
        return np.concatenate([self.scores(features, some).argmax(axis=1) for some in _split(rows, _BLOCK_ROWS)])


def fit_svm(
    features: Features,
    labels: NDArray[np.int64],
    *,
    c: float = 1.0,
    rows: Rows | None = None,
    device: str | None = None,
) -> LinearSvm:
    """Fit each class against the rest. `labels` count from 0, one for each of `rows` (by default, all).

    `features` may be a memory map larger than memory. `device` names a torch device; by default a large
    problem goes to the GPU where there is one, and any other to NumPy.
    """
    rows = np.arange(len(features)) if rows is None else rows
    order = np.argsort(rows, kind="stable")  # A file is read fastest from front to back.
    rows, labels = rows[order], labels[order]
    if device is None and len(rows) * features.shape[1] * (labels.max() + 1) >= _WORTH_A_GPU:
        from placesbuild.learn.inference import best_device

        device = None if best_device().type == "cpu" else str(best_device())
    # The classes are independent, so millions of rows take them a few at a time.
    groups = _split(np.arange(labels.max() + 1), max(1, _LARGEST_STATE // (_STATE_BYTES * len(rows))))
    parts, steps = zip(*(_fit(features, rows, labels, classes, c, device) for classes in groups), strict=True)
    weights = np.hstack(parts)
    return LinearSvm(weights[:-1], weights[-1], max(steps))


def _fit(
    features: Features, rows: Rows, labels: Rows, classes: Rows, c: float, device: str | None
) -> tuple[Features, int]:
    problem = _Problem(features, rows, labels, classes, c, device)
    solution, steps = _minimise(problem, _Whitening(features, rows, problem))
    return np.asarray(solution.cpu() if device else solution), steps


def _split(rows: Rows, size: int) -> list[Rows]:
    return [rows[start : start + size] for start in range(0, max(len(rows), 1), size)]


class _Problem:
    """The training rows, in blocks, and each row's slack at the current weights. The bias is the last weight."""

    def __init__(
        self, features: Features, rows: Rows, labels: Rows, classes: Rows, c: float, device: str | None
    ) -> None:
        self.c, self.size, self._features, self._device = c, len(rows), features, device
        self.shape = (features.shape[1] + 1, len(classes))
        self.xp: Any = np
        room, block_rows = _LARGEST_COPY, _BLOCK_ROWS
        if device:
            import torch

            self.xp = torch
            if device.startswith("cuda"):
                # The state stays on the GPU; the features get half of what is left.
                room = (torch.cuda.mem_get_info(device)[0] - _STATE_BYTES * len(rows) * len(classes)) // 2
                block_rows = _GPU_BLOCK_ROWS
        self._rows = _split(rows, block_rows)
        kept = max(0, room // (4 * features.shape[1] * block_rows))
        self._kept = [self._read(some) for some in self._rows[:kept]]
        self._signs = [
            self.place(np.where(some[:, None] == classes, np.int8(1), np.int8(-1)))
            for some in _split(labels, block_rows)
        ]
        self._slack = [self.place(np.ones((len(some), len(classes)), np.float32)) for some in self._rows]

    def place(self, array: NDArray[Any]) -> Array:
        return self.xp.tensor(array, device=self._device) if self._device else array

    def _read(self, rows: Rows) -> Array:
        consecutive = (np.diff(rows) == 1).all()
        block = self._features[rows[0] : rows[-1] + 1] if consecutive else self._features[rows]
        return self.place(np.asarray(block, np.float32))

    def _blocks(self) -> Iterator[Array]:
        yield from self._kept
        yield from map(self._read, self._rows[len(self._kept) :])

    def evaluate(self, weights: Array) -> tuple[Array, Array, Array]:
        """For each class: the objective, its gradient, and the share of the rows inside the margin."""
        objective, gradient, inside = _dot(weights, weights) / 2, weights + 0, 0
        for block, signs, slack in zip(self._blocks(), self._signs, self._slack, strict=True):
            active = slack > 0
            pull = slack * (active * signs)
            gradient[:-1] -= 2 * self.c * (pull.T @ block).T
            gradient[-1] -= 2 * self.c * pull.sum(0)
            objective += self.c * self.xp.einsum("ij,ij->j", pull, pull)
            inside = inside + active.sum(0, dtype=self.xp.float32)
        return objective, gradient, inside / self.size

    def advance(self, weights: Array, direction: Array) -> Array:
        """Find each class's best step along `direction`, move the slack there, and return the step."""
        changes = []
        for block, signs in zip(self._blocks(), self._signs, strict=True):
            change = block @ direction[:-1]
            change += direction[-1]
            change *= signs
            changes.append(change)
        squared, length = _dot(direction, direction) + _TINY, 0 * direction[-1]
        # Along a line the objective is piecewise quadratic, so Newton's method needs few steps.
        for _ in range(_NEWTON_STEPS):
            slope, curvature = _dot(weights, direction) + length * squared, squared + 0
            for slack, change in zip(self._slack, changes, strict=True):
                active = change * (slack > 0)
                slope -= 2 * self.c * self.xp.einsum("ij,ij->j", active, slack)
                curvature += 2 * self.c * self.xp.einsum("ij,ij->j", active, active)
            move = -slope / curvature
            for slack, change in zip(self._slack, changes, strict=True):
                slack -= move * change
            length = length + move
        return length * direction


class _Whitening:
    """A guess at the inverse Hessian, from the few directions in which the features vary most."""

    def __init__(self, features: Features, rows: Rows, problem: _Problem) -> None:
        random = np.random.default_rng(0)
        chosen = np.sort(random.permutation(rows)[:_WHITENING_SAMPLE])
        sample = np.column_stack([features[chosen], np.ones(len(chosen))]).astype(np.float32)
        rank = min(_WHITENED_DIRECTIONS, *sample.shape)
        basis = np.linalg.qr(sample.T @ (sample @ sample[random.permutation(len(sample))[:rank]].T))[0]
        projected = (sample @ basis).astype(np.float64)
        spread, rotation = np.linalg.eigh(projected.T @ projected)
        scale = 2 * problem.c * len(rows) / len(sample)
        rest = max(0.0, float(np.square(sample).sum() - spread.sum())) / max(1, sample.shape[1] - rank)
        self._basis = problem.place((basis @ rotation).astype(np.float32))
        self._spread = problem.place((scale * spread.clip(rest)[:, None]).astype(np.float32))
        self._rest = scale * rest

    def apply(self, vectors: Array, inside: Array) -> Array:
        """Only rows inside the margin curve the objective, so each class scales the guess by its share."""
        rest = 1 / (1 + inside * self._rest)
        return vectors * rest + self._basis @ ((self._basis.T @ vectors) * (1 / (1 + inside * self._spread) - rest))


def _dot(first: Array, second: Array) -> Array:
    return (first * second).sum(0)


def _minimise(problem: _Problem, whitening: _Whitening) -> tuple[Array, int]:
    weights = problem.place(np.zeros(problem.shape, np.float32))
    history: deque[tuple[Array, Array, Array]] = deque(maxlen=_REMEMBERED_STEPS)
    objective, gradient, inside = problem.evaluate(weights)
    with progress("Fitting the SVM", None, "steps") as bar:
        for steps in range(_MOST_STEPS):
            # The regulariser makes the objective 1-strongly convex, so the duality gap is |gradient|² / 2.
            gap = _dot(gradient, gradient).sum() / 2
            if gap <= TOLERANCE * (objective.sum() - gap):
                return weights, steps
            step = problem.advance(weights, _direction(gradient, history, whitening, inside))
            weights, before = weights + step, gradient
            objective, gradient, inside = problem.evaluate(weights)
            turn = gradient - before
            curvature = _dot(step, turn)
            history.append((step, turn, (curvature > _TINY) / curvature.clip(min=_TINY)))
            bar.update()
    log.warning("The SVM had not converged after %d steps at C = %g; a smaller C is easier.", _MOST_STEPS, problem.c)
    return weights, _MOST_STEPS


def _direction(
    gradient: Array, history: deque[tuple[Array, Array, Array]], whitening: _Whitening, inside: Array
) -> Array:
    """L-BFGS's two loops, for each class apart."""
    direction, shares = -gradient, []
    for step, turn, inverse in reversed(history):
        shares.append(inverse * _dot(step, direction))
        direction -= shares[-1] * turn
    direction = whitening.apply(direction, inside)
    for (step, turn, inverse), share in zip(history, reversed(shares), strict=True):
        direction += (share - inverse * _dot(turn, direction)) * step
    return direction
