"""Models × benchmarks: a linear SVM on each model's features, by each benchmark's protocol."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.estimates import Estimate
from placesbuild.learn.defaults import DEFAULT_MODEL
from placesbuild.learn.extractors import named_extractors
from placesbuild.learn.features import Features, embed
from placesbuild.learn.svm import fit_svm
from placesbuild.progress import progress
from placesbuild.strata import Rows
from placesbuild.study.benchmarks import benchmark_called, load_benchmark
from placesbuild.study.gather import Input
from placesbuild.study.protocols import Draw, Metric, Options, Task, plan_task
from placesbuild.study.rounds import FOLDS, deal_folds
from placesbuild.study.scoring import Answers, accuracy, category_accuracy
from placesbuild.study.settings import check_fitting
from placesbuild.study.trials import fraction

# In order of preference, since the first of equals is taken.
C_CHOICES = (1.0, 10.0, 0.1, 100.0, 0.01)
# With this many training images, one held-out fold chooses C as well as five.
_ENOUGH_FOR_ONE_FOLD = 10_000
_RESAMPLES = 200


@dataclass(frozen=True)
class Protocol:
    description: str
    metric: Metric
    categories: int
    overlap: int
    """Images that were kept out of training as copies of test images."""


@dataclass(frozen=True)
class Probe:
    accuracy: dict[str, dict[str, Estimate]]
    """By dataset and model: the mean over categories, of accuracy or, for attributes, of average precision."""
    by_category: dict[str, dict[str, dict[str, float]]]
    c: dict[str, dict[str, list[float]]]
    """The values that were used, over all draws."""
    protocols: dict[str, Protocol]
    models: dict[str, str]
    """The weights and preprocessing of each."""
    keep_overlap: bool
    seed: int
    inputs: dict[str, Input]
    notes: list[str]


def probe(
    datasets: Sequence[Path | str] | Path | str,
    *,
    models: Sequence[str] = (DEFAULT_MODEL,),
    benchmark: Path | str | None = None,
    train: int | None = None,
    repeats: int | None = None,
    c: float = 1.0,
    tune_c: bool = False,
    keep_overlap: bool = False,
    hash_only: bool = False,
    seed: int = 0,
) -> Probe:
    """A dataset that is named like a benchmark follows its protocol; `benchmark` names one for all, or is "none".

    Any other uses its own splits, or else folds. `train` sets the training images per category.
    """
    check_fitting(c, repeats)
    if train is not None and train < 1:
        raise UsageError("--train must be at least 1.")
    paths = _by_name([datasets] if isinstance(datasets, Path | str) else datasets)
    named = None if benchmark in (None, "none") else load_benchmark(str(benchmark))
    extractors = named_extractors(models)
    options = Options(train, repeats, keep_overlap, hash_only, seed, models)
    tasks = {
        name: plan_task(path, named if benchmark else benchmark_called(path.name), options)
        for name, path in paths.items()
    }
    scores: dict[str, dict[str, Estimate]] = {name: {} for name in tasks}
    by_category: dict[str, dict[str, dict[str, float]]] = {name: {} for name in tasks}
    used: dict[str, dict[str, list[float]]] = {name: {} for name in tasks}
    for name, task in tasks.items():
        for model, extractor in extractors.items():
            features, outputs, chosen = embed(task.photos, extractor), [], set()
            with progress(f"Probing {name} ({model})", len(task.draws), "draws") as bar:
                for draw in task.draws:
                    chosen.add(best := choose_c(features, draw, task.groups, seed) if tune_c else c)
                    outputs.append(_outputs(features, draw, best))
                    bar.update()
            summarise = _accuracy if task.metric == "accuracy" else _mean_average_precision
            scores[name][model], by_category[name][model] = summarise(task, outputs)
            used[name][model] = sorted(chosen)
    return Probe(
        accuracy=scores,
        by_category=by_category,
        c=used,
        protocols={
            name: Protocol(one.protocol, one.metric, len(one.classes), one.overlap) for name, one in tasks.items()
        },
        models={name: extractor.identity for name, extractor in extractors.items()},
        keep_overlap=keep_overlap,
        seed=seed,
        inputs={name: task.input for name, task in tasks.items()},
        notes=[note for task in tasks.values() for note in task.notes],
    )


def choose_c(features: Features, draw: Draw, groups: Rows, seed: int) -> float:
    """By cross-validation inside the training images; the test images play no part."""
    labels = draw.labels[draw.train]
    strata = [draw.train[labels == label] for label in np.unique(labels)]
    folds = deal_folds(strata, groups, np.random.default_rng(seed))[draw.train]
    held_out = [folds == fold for fold in range(1 if len(labels) >= _ENOUGH_FOR_ONE_FOLD else FOLDS)]
    inner = [
        draw._replace(train=draw.train[~held], test=draw.train[held])
        for held in held_out
        if held.any() and len(set(labels[~held].tolist())) > 1
    ]

    def score(c: float) -> float:
        outputs = [_outputs(features, one, c) for one in inner]
        if draw.attribute is None:
            return accuracy(_answers(inner, outputs)).value
        truth = np.concatenate([draw.labels[one.test] for one in inner])
        return float(average_precision(truth, np.concatenate(outputs), np.ones(len(truth))))

    return max(C_CHOICES, key=score) if inner else C_CHOICES[0]


def average_precision(
    truth: NDArray[np.integer], scores: NDArray[np.floating], counts: NDArray[np.floating]
) -> NDArray[np.float64]:
    """Each image counts as often as `counts` says; several rows of counts give several results."""
    order = np.argsort(-scores, kind="stable")
    counts, falling = counts[..., order], -scores[order]
    hits = counts * truth[order]
    last_equal = np.searchsorted(falling, falling, side="right") - 1
    precision = (hits.cumsum(axis=-1) / counts.cumsum(axis=-1).clip(1))[..., last_equal]
    return np.asarray((precision * hits).sum(axis=-1) / hits.sum(axis=-1).clip(1))


def _by_name(datasets: Sequence[Path | str]) -> dict[str, Path]:
    """Some benchmarks come in layouts that are no dataset, so they are named before they are opened."""
    paths = list(dict.fromkeys(Path(os.path.abspath(path)) for path in datasets))
    if not paths:
        raise UsageError("Name a dataset or more.")
    if missing := [path for path in paths if not path.exists()]:
        raise PlacesbuildError(f"{missing[0]} does not exist.")
    names = Counter(path.name for path in paths)
    return {path.name if names[path.name] == 1 else str(path): path for path in paths}


def _outputs(features: Features, draw: Draw, c: float) -> np.ndarray:
    """For each test image, its predicted category or its score for the attribute."""
    svm = fit_svm(features, draw.labels[draw.train], c=c, rows=draw.train)
    return svm.predict(features, draw.test) if draw.attribute is None else svm.scores(features, draw.test)[:, 1]


def _answers(draws: Sequence[Draw], outputs: Sequence[np.ndarray]) -> list[Answers]:
    return [Answers(draw.test, draw.labels[draw.test], some) for draw, some in zip(draws, outputs, strict=True)]


def _accuracy(task: Task, outputs: Sequence[np.ndarray]) -> tuple[Estimate, dict[str, float]]:
    rounds = _answers(task.draws, outputs)
    return accuracy(rounds), {task.classes[label]: share.value for label, share in category_accuracy(rounds).items()}


def _mean_average_precision(task: Task, outputs: Sequence[np.ndarray]) -> tuple[Estimate, dict[str, float]]:
    """The interval is that of one draw, from resampling its test images, since later draws reuse them."""
    random, values, variances = np.random.default_rng(0), defaultdict(list), defaultdict(list)
    for draw, scores in zip(task.draws, outputs, strict=True):
        truth, size, name = draw.labels[draw.test], len(draw.test), task.classes[draw.attribute or 0]
        values[name].append(float(average_precision(truth, scores, np.ones(size))))
        resampled = random.multinomial(size, np.full(size, 1 / size), _RESAMPLES).astype(np.float64)
        variances[name].append(float(average_precision(truth, scores, resampled).var()))
    means = {name: fmean(some) for name, some in values.items()}
    variance = fmean(map(fmean, variances.values())) / len(means)
    tested = len(np.unique(np.concatenate([draw.test for draw in task.draws])))
    return fraction(fmean(means.values()), variance, tested), means
