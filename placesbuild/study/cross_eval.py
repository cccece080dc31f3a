"""Cross-dataset generalisation: train on each dataset, and test on each."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.estimates import Estimate
from placesbuild.formats.matching import some_of
from placesbuild.learn.defaults import DEFAULT_MODEL, DEFAULT_RECIPE
from placesbuild.learn.extractors import ModelFeatures
from placesbuild.learn.features import embed
from placesbuild.learn.recipes import Recipe, load_recipe
from placesbuild.progress import progress
from placesbuild.study.gather import Gathered, Input, gather
from placesbuild.study.learners import Learner, cnn_learner, svm_learner
from placesbuild.study.naming import Naming, name_that_dataset
from placesbuild.study.rounds import FOLDS, Plan, labelled, plan_rounds
from placesbuild.study.scoring import Answers, accuracy
from placesbuild.study.seen import learned_by
from placesbuild.study.settings import DEFAULT_REPEATS, Classifier, check_fitting
from placesbuild.study.transfer import CategoryTransfer, Drop, Matrix, by_category, drops

_CURVE_SIZES = [step * 10**power for power in range(7) for step in (1, 2, 5)]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CurvePoint:
    images_per_category: float
    accuracy: dict[str, Estimate]
    """By the dataset tested on."""


@dataclass(frozen=True)
class CrossEval:
    accuracy: Matrix
    """With equally many training images from every dataset."""
    accuracy_all_data: Matrix
    drop: dict[str, Drop]
    """By the dataset trained on, as the next two are."""
    drop_all_data: dict[str, Drop]
    curves: dict[str, list[CurvePoint]]
    name_that_dataset: Naming | None
    categories: list[CategoryTransfer]
    """At equal size, those that transfer worst first."""
    overlap: int
    """Photographs found in more than one dataset."""
    overlap_between_splits: dict[str, int]
    keep_overlap: bool
    equal_size: dict[str, int]
    """Training images by category."""
    testing: dict[str, str]
    """How each dataset's test images were chosen."""
    classifier: Classifier
    model: str
    identity: str | Recipe
    """The weights and preprocessing of the SVM's features, or how the networks were trained."""
    c: float | None
    repeats: int
    seed: int
    inputs: dict[str, Input]
    notes: list[str]

    def describe(self) -> str:
        svm = f"A linear SVM (C = {self.c or 0:g}) on the features of {self.model}"
        trained = svm if self.classifier == "svm" else f"A network ({self.model}) trained on each dataset"
        return f"{trained}; {self.repeats} {'round' if self.repeats == 1 else 'rounds'}, seed {self.seed}."

    def describe_overlap(self) -> str:
        between_splits = sum(self.overlap_between_splits.values())
        if not self.overlap and not between_splits:
            return "No photograph is in two datasets, or in two splits of one."
        fate = (
            "Training sets keep them, so these scores may be too high."
            if self.keep_overlap
            else "No test image has a copy in any training set."
        )
        return (
            f"Photographs in more than one dataset: {self.overlap:,}; "
            f"in more than one split of a dataset: {between_splits:,}. {fate}"
        )

    def describe_naming(self) -> str:
        naming = self.name_that_dataset
        if naming is None:
            return "Name that dataset: too few photographs belong to one dataset alone."
        verdict = "can" if naming.accuracy.low > naming.chance else "cannot"
        return (
            f"Name that dataset: {naming.accuracy.percent()} against {naming.chance:.1%} by chance, "
            f"so the classifier {verdict} tell the datasets apart."
        )


def cross_eval(
    datasets: Sequence[Path | str],
    *,
    model: str | None = None,
    category_map: Path | str | None = None,
    classifier: Classifier = "svm",
    c: float = 1.0,
    recipe: Recipe | Path | str | None = None,
    epochs: int | None = None,
    repeats: int | None = None,
    sizes: Sequence[int] | None = None,
    per_category: int | None = None,
    keep_overlap: bool = False,
    hash_only: bool = False,
    seed: int = 0,
) -> CrossEval:
    """Score the categories that all the datasets share.

    `sizes` are the learning curves' training images per category, beside equal size and all data. Networks are
    slow to train, so with `classifier="cnn"` there is one round and no other size unless asked for.
    """
    if classifier not in ("svm", "cnn") or (classifier == "svm" and (recipe or epochs is not None)):
        raise UsageError("--classifier is svm or cnn, and --recipe and --epochs go with cnn.")
    if sizes and min(sizes) < 1:
        raise UsageError("--size must be at least 1.")
    check_fitting(c, repeats)
    network = load_recipe(recipe or DEFAULT_RECIPE, model=model, epochs=epochs) if classifier == "cnn" else None
    extractor = ModelFeatures(str(model or DEFAULT_MODEL))
    if not network:
        extractor.check()
    repeats = repeats or (1 if network else DEFAULT_REPEATS)
    gathered = gather(
        datasets, category_map=category_map, per_category=per_category, hash_only=hash_only, across=True, seed=seed
    )
    start = (network.model if network.pretrained else None) if network else extractor.model
    learned = np.flatnonzero(learned_by([start] if start and not keep_overlap else [], gathered.photos))
    plan, notes = plan_rounds(gathered, repeats, keep_overlap, seed, learned), list(gathered.notes)
    if len(learned):
        notes.append(f"Never tested, since the model was trained on them: {len(learned):,} images.")
        log.warning("%s", notes[-1])
    equal = _equal_sizes(gathered, plan, notes)
    if network:
        learner = cnn_learner(gathered.photos, network, seed)
    else:
        learner = svm_learner(embed(gathered.photos, extractor), c)
    steps = sizes or ([] if network else _CURVE_SIZES)
    schedules = {name: _schedule(plan, name, equal, steps) for name in gathered.datasets}
    outcomes, curves = {}, {}
    with progress("Training and testing", repeats * sum(map(len, schedules.values())), "classifiers") as bar:
        for name, schedule in schedules.items():
            curves[name] = list[CurvePoint]()
            for counts in schedule:
                outcome, size = _train_and_test(plan, name, gathered.datasets, counts, learner)
                curves[name].append(CurvePoint(size, {tested: accuracy(some) for tested, some in outcome.items()}))
                if counts == equal:
                    outcomes[name] = outcome
                bar.update(repeats)
    at_equal_size = {name: curves[name][schedule.index(equal)].accuracy for name, schedule in schedules.items()}
    with_all_data = {name: curve[-1].accuracy for name, curve in curves.items()}
    return CrossEval(
        accuracy=at_equal_size,
        accuracy_all_data=with_all_data,
        drop=drops(at_equal_size),
        drop_all_data=drops(with_all_data),
        curves=curves,
        name_that_dataset=name_that_dataset(gathered, list(equal), learner, repeats, seed),
        categories=by_category(outcomes, list(equal), gathered.photos),
        overlap=len(gathered.overlap),
        overlap_between_splits=gathered.split_overlap,
        keep_overlap=keep_overlap,
        equal_size=equal,
        testing={name: _testing(plan, name, list(equal)) for name in gathered.datasets},
        classifier=classifier,
        model=Path(network.model).name if network else extractor.name,
        identity=network or extractor.identity,
        c=None if network else c,
        repeats=repeats,
        seed=seed,
        inputs=gathered.inputs,
        notes=notes,
    )


def _equal_sizes(gathered: Gathered, plan: Plan, notes: list[str]) -> dict[str, int]:
    """For each category that every dataset can train and test, the most images that all have in every round."""
    equal, starved = {}, []
    for category in gathered.categories:
        cells = [(name, category) for name in gathered.datasets]
        size, (name, _) = min((len(one.train[cell]), cell) for one in plan.rounds for cell in cells)
        untested = [cell[0] for cell in cells if not any(len(one.test[cell]) for one in plan.rounds)]
        if size and not untested:
            equal[category] = size
        else:
            starved.append(f"{category} in {untested[0] if untested else name}")
    lacking = f"too few images remain to train and test {some_of(starved)} once shared photographs are set aside"
    if len(equal) < 2:
        cause = lacking if starved else f"the datasets share only {gathered.categories[0]}"
        raise PlacesbuildError(f"A classifier needs two categories, and {cause}.")
    warnings = [f"Left out: {lacking}."] if starved else []
    if contained := sorted(f"{category} in {name}" for name, category in plan.contained if category in equal):
        warnings.append(
            f"Nearly all of {some_of(contained)} is in another dataset too, so those photographs train it, "
            "but never in a round that tests them."
        )
    for warning in warnings:
        log.warning("%s", warning)
    notes += warnings
    return equal


def _schedule(plan: Plan, dataset: str, equal: dict[str, int], sizes: Sequence[int]) -> list[dict[str, int]]:
    """The most training images of each category, at each point of a dataset's curve. The last is all of them."""
    most = {category: max(len(one.train[dataset, category]) for one in plan.rounds) for category in equal}
    points = [equal, most, *({name: min(size, count) for name, count in most.items()} for size in sizes)]
    return sorted({tuple(point.values()): point for point in points}.values(), key=lambda point: sum(point.values()))


def _train_and_test(
    plan: Plan, trained: str, datasets: Sequence[str], counts: Mapping[str, int], learner: Learner
) -> tuple[dict[str, list[Answers]], float]:
    """The answers on each dataset, and the mean number of training images per category."""
    outcome: dict[str, list[Answers]] = {name: [] for name in datasets}
    sizes = []
    for one in plan.rounds:
        rows, labels = labelled(one.train, trained, counts)
        sizes.append(len(rows) / len(counts))
        tests = [labelled(one.test, name, dict.fromkeys(counts)) for name in datasets]
        if not any(len(test) for test, _ in tests):
            continue
        predicted = learner(rows, labels, np.concatenate([test for test, _ in tests]))
        parts = np.split(predicted, np.cumsum([len(test) for test, _ in tests[:-1]]))
        for name, (test, truth), answers in zip(datasets, tests, parts, strict=True):
            if len(test):
                outcome[name].append(Answers(test, truth, answers))
    return outcome, fmean(sizes)


def _testing(plan: Plan, dataset: str, categories: Sequence[str]) -> str:
    own = sum((dataset, category) in plan.own_splits for category in categories)
    rounds = len(plan.rounds)
    folds = f"{FOLDS} folds in turn" if rounds >= FOLDS else f"{rounds} of {FOLDS} folds"
    if 0 < own < len(categories):
        return f"its own split in {own} categories, and {folds} in the rest"
    return "its own split" if own else folds
