import tracemalloc

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from placesbuild.learn import svm
from placesbuild.learn.features import unit_rows
from placesbuild.learn.svm import fit_svm


def problem(rows, dimensions, classes, separation=0.5):
    random = np.random.default_rng(rows)
    labels = np.arange(rows) % classes
    centres = separation * random.standard_normal((classes, dimensions))
    return unit_rows((centres[labels] + random.standard_normal((rows, dimensions))).clip(0)), labels


def objective(weights, bias, features, labels, c):
    signs = np.where(labels[:, None] == np.arange(len(bias)), 1.0, -1.0)
    loss = np.square((1 - signs * (features @ weights + bias)).clip(0)).sum()
    return c * loss + (np.square(weights).sum() + np.square(bias).sum()) / 2


@pytest.mark.parametrize(
    ("rows", "dimensions", "classes", "c"),
    [(880, 64, 88, 1), (2500, 32, 5, 1), (12, 300, 3, 1), (3, 8, 3, 1), (300, 40, 4, 100), (300, 40, 4, 0.01)],
)
def test_reaches_the_objective_of_liblinear(rows, dimensions, classes, c):
    features, labels = problem(rows, dimensions, classes)
    ours, peer = fit_svm(features, labels, c=c), LinearSVC(C=c, dual=False, tol=1e-7).fit(features, labels)
    target = objective(peer.coef_.T, peer.intercept_, features, labels, c)
    assert objective(ours.weights, ours.bias, features, labels, c) == pytest.approx(target, rel=1e-3)
    assert (ours.predict(features) == peer.predict(features)).mean() >= 0.98
    assert ours.steps < 200


def test_classes_taken_a_few_at_a_time_give_the_same_weights(monkeypatch):
    features, labels = problem(600, 48, 7)
    together = fit_svm(features, labels)
    monkeypatch.setattr(svm, "_LARGEST_STATE", 3 * 600 * svm._STATE_BYTES)
    apart = fit_svm(features, labels)
    assert apart.weights == pytest.approx(together.weights, abs=0.03)
    assert not np.array_equal(apart.weights, together.weights)


def test_two_classes_are_liblinears_one_vector():
    features, labels = problem(200, 16, 2)
    peer = LinearSVC(dual=False, tol=1e-7).fit(features, labels)
    assert fit_svm(features, labels).scores(features)[:, 1] == pytest.approx(peer.decision_function(features), abs=0.03)


@pytest.mark.parametrize("features", [np.zeros((6, 4), np.float32), np.full((6, 4), 0.5, np.float32)])
def test_features_that_tell_nothing_give_the_commonest_class(features):
    assert fit_svm(features, np.array([0, 2, 2, 2, 2, 0])).predict(features).tolist() == [2] * 6


def test_torch_gives_what_numpy_gives():
    features, labels = problem(600, 48, 6)
    assert fit_svm(features, labels, device="cpu").weights == pytest.approx(fit_svm(features, labels).weights, abs=0.02)


def test_rows_of_a_memory_map_are_streamed(tmp_path, monkeypatch):
    features, labels = problem(20_000, 256, 3)
    np.save(tmp_path / "features.npy", features)
    rows = np.random.default_rng(0).permutation(len(labels))[:18_000]
    expected = fit_svm(features[rows], labels[rows])
    for name, value in (("_LARGEST_COPY", 0), ("_BLOCK_ROWS", 512), ("_WHITENING_SAMPLE", 512)):
        monkeypatch.setattr(svm, name, value)
    tracemalloc.start()
    streamed = fit_svm(np.load(tmp_path / "features.npy", mmap_mode="r"), labels[rows], rows=rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < features.nbytes / 4
    assert streamed.weights == pytest.approx(expected.weights, abs=0.05)
