import csv
import shutil

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.learn.features import unit_rows
from placesbuild.study.cross_eval import cross_eval
from placesbuild.study.gather import Gathered, gather
from placesbuild.study.learners import svm_learner
from placesbuild.study.naming import name_that_dataset
from placesbuild.study.rounds import plan_rounds
from placesbuild.study.scoring import Answers, accuracy
from tests.study.scenes import SIZE, scene, write_scenes
from tests.support import cli, cli_json, encoded, picture, write_files


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    root = tmp_path_factory.mktemp("cross")
    large, swapped = write_scenes(root / "large", 1000, 20), write_scenes(root / "swapped", 1200, 10)
    for old, new in (("red", "was red"), ("green", "red"), ("was red", "green")):
        (swapped / old).rename(swapped / new)
    return [large, write_scenes(root / "small", 1100, 10), swapped]


def test_the_matrix_and_its_summaries(datasets, tiny):
    result = cross_eval(datasets, model=tiny, hash_only=True)
    assert result.equal_size == {"blue": 8, "green": 8, "red": 8}
    assert [point.images_per_category for point in result.curves["large"]] == [1, 2, 5, 8, 10, 16]
    assert result.accuracy["large"] == result.curves["large"][3].accuracy
    assert result.accuracy_all_data["large"] == result.curves["large"][-1].accuracy
    assert [cell.value for cell in result.accuracy["large"].values()] == pytest.approx([1, 1, 1 / 3], abs=0.04)
    assert result.accuracy["swapped"]["swapped"].value > 0.95
    assert result.drop["swapped"].percent_drop == pytest.approx(66.7, abs=4)
    assert result.categories[-1].category == "blue"
    assert {mistake.called for mistake in result.categories[0].mistakes} < {"red", "green"}
    assert result == cross_eval(datasets, model=tiny, hash_only=True)


def test_a_planted_leak_does_not_raise_the_score(tiny, tmp_path):
    """Labels are arbitrary here, so only remembering a test image can beat chance."""

    def files(folder, seeds):
        return {f"{folder}{'ab'[seed % 2]}/{seed}.jpg": picture(seed, SIZE) for seed in seeds}

    def scores(**options):
        return cross_eval([target, source], model=tiny, c=100, sizes=[100], hash_only=True, **options)

    target = write_files(tmp_path / "target", files("train/", range(20)) | files("test/", range(20, 50)))
    source = write_files(tmp_path / "source", files("train/", range(50, 70)) | files("test/", range(70, 80)))
    clean = scores()
    copies = {name: encoded(image, quality=60) for name, image in files("train/", range(20, 50)).items()}
    write_files(source, copies)
    write_files(target, copies)
    guarded, leaky = scores(), scores(keep_overlap=True)
    assert (clean.overlap, guarded.overlap, guarded.overlap_between_splits) == (0, 30, {"target": 30, "source": 0})
    assert guarded.accuracy_all_data == clean.accuracy_all_data
    for trained in ("source", "target"):
        assert guarded.accuracy_all_data[trained]["target"].value < 0.7
    assert leaky.accuracy_all_data["source"]["target"].value > 0.95


def test_no_round_trains_on_a_copy_of_a_test_image(datasets, tmp_path):
    inside = shutil.copytree(datasets[0], tmp_path / "inside")
    write_files(inside, {"blue/relabelled.jpg": scene(1000, "red")})
    gathered = gather([datasets[0], inside, datasets[1]], hash_only=True, across=True)
    plan = plan_rounds(gathered, 5, keep_overlap=False, seed=0)
    assert {dataset for dataset, _ in plan.contained} == {"large", "inside"}
    for one in plan.rounds:
        train, test = (set(gathered.groups[np.concatenate(list(rows.values()))]) for rows in (one.train, one.test))
        assert len(train) > 60
        assert not train & test
    tested = np.concatenate([rows for one in plan.rounds for rows in one.test.values()])
    assert sorted(tested) == list(range(len(gathered.photos)))


def test_oliva_and_scene15_share_75_photographs(data, tiny):
    result = cross_eval([data / "oliva", data / "scene15"], model=tiny, sizes=[5], hash_only=True)
    assert result.overlap == 75
    assert result.testing == {"oliva": "5 folds in turn", "scene15": "its own split"}


@pytest.mark.parametrize(("shift", "expected"), [(0, 1 / 3), (3, 1)])
def test_random_thirds_are_named_at_chance_and_shifted_ones_are_not(shift, expected):
    random, rows = np.random.default_rng(0), {(name, "room"): np.arange(60) + 60 * n for n, name in enumerate("abc")}
    gathered = Gathered(list("abc"), ["room"], [None] * 180, rows, np.arange(180), np.arange(0), {}, {}, [])
    results = []
    for seed in range(40):
        features = unit_rows(random.standard_normal((180, 16)) + 3 * shift * np.eye(16)[np.arange(180) // 60])
        results.append(name_that_dataset(gathered, ["room"], svm_learner(features, 1), 5, seed).accuracy)
    assert np.mean([one.value for one in results]) == pytest.approx(expected, abs=0.02)
    assert np.mean([one.low <= expected <= one.high for one in results]) >= 0.9


def test_accuracy_is_the_mean_over_categories_and_retesting_adds_no_confidence():
    random = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], [100, 30, 10])
    results = []
    for _ in range(400):
        answers = Answers(
            np.arange(140), truth, np.where(random.random(140) < 0.9 - 0.15 * truth, truth, (truth + 1) % 3)
        )
        results.append(accuracy([answers]))
    assert results[-1].value == pytest.approx(balanced_accuracy_score(truth, answers.predicted))
    assert accuracy([answers] * 5).low == pytest.approx(results[-1].low)
    assert np.mean([one.low <= 0.75 <= one.high for one in results]) == pytest.approx(0.95, abs=0.03)


def test_a_network_can_take_the_place_of_the_svm(datasets):
    result = cross_eval(datasets[1:], classifier="cnn", recipe="mlp", epochs=8, hash_only=True)
    assert (result.model, result.c, result.repeats) == ("mlp", None, 1)
    assert result.accuracy["small"]["small"].value > 0.8
    assert result.accuracy["small"]["swapped"].value < 0.5


@pytest.mark.parametrize("options", [{"c": 0}, {"c": float("nan")}, {"repeats": 0}, {"sizes": [0]}, {"epochs": 3}])
def test_bad_options_are_refused(datasets, tiny, options):
    with pytest.raises(UsageError):
        cross_eval(datasets, model=tiny, **options)


def test_one_shared_category_is_too_few(datasets, tiny, tmp_path):
    with pytest.raises(PlacesbuildError, match="share only red"):
        cross_eval([datasets[0], write_scenes(tmp_path / "one", 0, 4, ["red"])], model=tiny, hash_only=True)


def test_two_images_in_each_category_are_enough(tiny, tmp_path):
    result = cross_eval([write_scenes(tmp_path / str(n), n, 2) for n in (0, 10)], model=tiny, hash_only=True)
    assert set(result.equal_size.values()) == {1}
    assert result.accuracy["0"]["10"].low < 0.7


def test_the_command_prints_and_writes_its_report(datasets, tiny, tmp_path):
    cross_eval(datasets, model=tiny, sizes=[1], hash_only=True)
    arguments = ["cross-eval", *datasets, "--model", tiny, "--hash-only", "--size", 2]
    printed = cli_json(*arguments, "--out", tmp_path)
    first = next(csv.DictReader((tmp_path / "cross-eval.csv").open()))
    assert float(first["low"]) == pytest.approx(printed["accuracy"]["large"]["large"]["low"], abs=1e-6)
    assert printed["overlap"] == 0
    assert printed["inputs"]["large"]["digest"] in (tmp_path / "cross-eval.json").read_text()
    assert {"learning-curves.pdf", "learning-curves.png", "cross-eval.tex"} < {file.name for file in tmp_path.iterdir()}
    assert "Name that dataset" in cli(*arguments).stdout
