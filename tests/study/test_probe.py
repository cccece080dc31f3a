import numpy as np
import pytest
from scipy.io import savemat
from sklearn.metrics import average_precision_score

from placesbuild import manifests
from placesbuild.errors import PlacesbuildError
from placesbuild.learn.features import unit_rows
from placesbuild.study.benchmarks import benchmark_called, load_benchmark
from placesbuild.study.probe import average_precision, choose_c, probe
from placesbuild.study.protocols import Draw, Options, plan_task
from tests.study.scenes import scene, write_scenes
from tests.support import cli, write_files

OPTIONS = Options(train=None, repeats=None, keep_overlap=False, hash_only=True, seed=0)


def sizes(task):
    return {(len(draw.train), len(draw.test)) for draw in task.draws}


def test_every_shipped_benchmark_is_known_by_its_own_name():
    names = manifests.bundled("benchmarks", ".toml")
    assert len(names) == 8
    assert all(benchmark_called(name.upper()) == load_benchmark(name) for name in names)
    assert benchmark_called("holiday") is None


def test_a_dataset_without_splits_is_tested_by_folds_or_draws(tiny, other_tiny, tmp_path):
    folder = write_scenes(tmp_path / "colours", 0, 10)
    result = probe(folder, models=[tiny, other_tiny], hash_only=True)
    assert [score.value > 0.9 for score in result.accuracy["colours"].values()] == [True, True]
    assert sizes(plan_task(folder, None, OPTIONS)) == {(24, 6)}
    assert sizes(plan_task(folder, None, Options(3, 2, False, True, 0))) == {(9, 21)}
    with pytest.raises(PlacesbuildError, match="Scene15 needs 101 distinct images"):
        probe(folder, models=[tiny], benchmark="scene15", hash_only=True)
    printed = cli("probe", folder, "--model", tiny, "--hash-only", "--out", tmp_path / "out").stdout
    assert result.accuracy["colours"]["tiny.safetensors"].percent() in printed
    assert "tiny.safetensors &" in (tmp_path / "out" / "probe.tex").read_text()


def test_own_splits_are_kept_without_copies_of_test_images(tmp_path):
    write_scenes(tmp_path / "train", 0, 5)
    write_scenes(tmp_path / "test", 100, 2)
    write_files(tmp_path, {"train/red/leak.jpg": scene(100, "red").resize((100, 100))})
    task = plan_task(tmp_path, None, OPTIONS)
    assert (sizes(task), task.overlap, task.protocol) == ({(15, 6)}, 1, "its own split")
    assert sizes(plan_task(tmp_path, None, Options(None, None, True, True, 0))) == {(16, 6)}
    assert sizes(plan_task(tmp_path, None, Options(2, None, True, True, 0))) == {(6, 6)}


def test_a_benchmark_draws_its_counts_and_says_when_the_data_is_not_all_there(tmp_path):
    write_scenes(tmp_path, 0, 33, ("red", "blue", "grey"))
    (tmp_path / "grey").rename(tmp_path / "BACKGROUND_Google")
    task = plan_task(tmp_path, load_benchmark("caltech101"), OPTIONS)
    assert (task.classes, sizes(task)) == (["blue", "red"], {(60, 6)})
    assert len({tuple(sorted(draw.test)) for draw in task.draws}) == 10
    assert "has 2 categories where Caltech101 has 101" in task.notes[0]


def test_sun397_uses_every_official_partition(tmp_path):
    names = [f"/{colour[0]}/{colour}/sun_{n}.jpg" for n in range(4) for colour in ("red", "blue")]
    write_files(tmp_path / "SUN397", {name[1:]: scene(n, name.split("/")[2]) for n, name in enumerate(names)})
    lists = {"Training_01": names[:4], "Testing_01": names[4:], "Training_02": names[2:], "Testing_02": names[:2]}
    write_files(tmp_path / "Partitions", {f"{name}.txt": "\r\n".join(some).encode() for name, some in lists.items()})
    task = plan_task(tmp_path, load_benchmark("sun397"), OPTIONS)
    tested = [{task.photos[row].origin.partition("SUN397")[2] for row in draw.test} for draw in task.draws]
    assert tested == [set(names[4:]), set(names[:2])]
    assert "2 of the 10 partitions" in task.notes[0]


def test_action40_takes_categories_from_file_names(tmp_path):
    write_files(
        tmp_path / "JPEGImages",
        {f"seeing_{c}_{n:03}.jpg": scene(n + 9 * len(c), c) for c in ("red", "blue") for n in range(3)},
    )
    task = plan_task(tmp_path, load_benchmark("action40"), Options(2, 1, False, True, 0))
    assert (task.classes, sizes(task)) == (["seeing_blue", "seeing_red"], {(4, 2)})


def test_sun_attribute_is_scored_by_average_precision(tiny, tmp_path):
    root, names = tmp_path / "SUN Attribute", [f"a/abbey/{n}.jpg" for n in range(48)]
    write_files(root / "images", {name: scene(n, ("red", "blue")[n % 2]) for n, name in enumerate(names)})
    votes = np.column_stack([np.arange(48) % 2 * 2 / 3, np.arange(48) // 2 % 2, np.zeros(48)])
    votes[:16:2, 0] = 1 / 3
    (folder := root / "SUNAttributeDB").mkdir()
    savemat(folder / "attributeLabels_continuous.mat", {"labels_cv": votes})
    for key, cells in (("images", names), ("attributes", ["blue", "arbitrary", "never"])):
        savemat(folder / f"{key}.mat", {key: np.array(cells, object)[:, None]})
    result = probe(root, models=[tiny], hash_only=True, tune_c=True, repeats=2)
    scores = result.by_category["SUN Attribute"]["tiny.safetensors"]
    assert scores.keys() == {"blue", "arbitrary"}
    assert scores["blue"] == 1
    assert scores["arbitrary"] < 0.8
    assert "blue (16), arbitrary (24), never (0)" in result.notes[0]
    (folder / "images.mat").write_bytes(b"half a file")
    with pytest.raises(PlacesbuildError, match="not SUN Attribute's"):
        probe(root, models=[tiny])


def test_average_precision_is_scikit_learns_with_ties_and_repeats():
    random = np.random.default_rng(0)
    truth, scores, counts = random.integers(0, 2, 50), random.integers(0, 9, 50) / 9, random.integers(0, 3, (5, 50))
    expected = [average_precision_score(truth, scores, sample_weight=row) for row in counts]
    assert average_precision(truth, scores, counts) == pytest.approx(expected)


def test_c_is_chosen_without_the_test_images():
    """The classes differ faintly and are unequal, so only a large C can tell them apart."""
    random, labels = np.random.default_rng(0), (np.arange(120) % 6 == 0).astype(np.int64)
    features = unit_rows(1 + 0.005 * random.standard_normal((120, 4)) + 0.2 * np.outer(labels, [1, 0, 0, 0]))
    features[90:] = np.nan
    assert choose_c(features, Draw(np.arange(90), np.arange(90, 120), labels), np.arange(120), 0) == 10


@pytest.mark.parametrize(("text", "cause"), [("train = 0", "1 or more"), ("train = 3\ntset = 2", "tset: unknown key")])
def test_a_bad_protocol_file_is_refused(tmp_path, text, cause):
    (tmp_path / "own.toml").write_text(f'title = "Own"\n{text}')
    with pytest.raises(PlacesbuildError, match=cause):
        load_benchmark(tmp_path / "own.toml")
