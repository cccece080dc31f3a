from types import SimpleNamespace

import numpy as np
import pytest

from placesbuild.errors import PlacesbuildError
from placesbuild.learn.features import unit_rows
from placesbuild.reviewing.experiment import PICKS, TRIALS, Experiment
from placesbuild.study import human_trials
from placesbuild.study.diversity import compare_features
from placesbuild.study.human_trials import Trial


def test_sampled_trials_agree_with_the_exact_estimates():
    random = np.random.default_rng(0)
    sets = [unit_rows(1 + spread * random.normal(size=(n, 6))) for spread, n in ((0.5, 60), (0.7, 200), (0.6, 60))]
    rows = np.split(np.arange(320), [60, 260])
    gathered = SimpleNamespace(
        datasets=list("abc"), categories=["x"], rows={(name, "x"): some for name, some in zip("abc", rows, strict=True)}
    )
    features = np.concatenate(sets)
    trials = human_trials.plan_trials(gathered, features, 4, 800, seed=0)
    picks = human_trials.model_picks(trials, features)
    chosen = {trial: [pick] for trial, pick in enumerate(picks)}
    judged, (exact, _) = human_trials.judge(trials, chosen, "abc"), compare_features(sets, 4, random)
    assert [one.value for one in judged.diversity.values()] == pytest.approx(1 - exact.random_pairs.chance, abs=0.05)
    assert [one.value for one in judged.density.values()] == pytest.approx(exact.nearest_pairs.chance, abs=0.05)
    assert judged.density_equal_size["b"].high < judged.density["b"].low
    assert human_trials.agreement(trials, chosen, picks).pair.value == 1
    # Always pressing the first key learns nothing of the datasets.
    lazy = human_trials.judge(trials, dict.fromkeys(chosen, (0,)), "abc")
    assert [one.value for one in lazy.density.values()] == pytest.approx([1 / 3] * 3, abs=0.05)


def test_half_a_line_in_the_log_costs_only_that_pick(tmp_path):
    def reopened():
        return Experiment(tmp_path, {"--seed": 0}, lambda: [Trial("density", "x", [(0, 0, 1), (1, 2, 3)])] * 3)

    reopened().record("one", 0, 1)
    with (tmp_path / PICKS).open("a") as log:
        log.write('{"reviewer": "one", "tri')
    reopened().record("one", 2, 0)
    assert reopened().picks() == {"one": {0: 1, 2: 0}}
    (tmp_path / TRIALS).write_text('{"format_version": 99}')
    with pytest.raises(PlacesbuildError, match="newer"):
        reopened()
