import shutil

import numpy as np
import pytest

from placesbuild.collect.add import add
from placesbuild.curate.screen import screen, unscreen
from placesbuild.curate.screening import scoring
from placesbuild.curate.screening.decision import Lesson, learn
from placesbuild.curate.screening.settings import ScreenSettings
from placesbuild.curate.screening.student import Student
from placesbuild.curate.screening.teacher import testimony as teacher_says
from placesbuild.learn.features import unit_rows
from placesbuild.report import screening
from placesbuild.reviewing.desk import open_desk
from placesbuild.reviewing.settings import ReviewSettings
from placesbuild.workspace.answers import record_decision
from placesbuild.workspace.browsing import Filter, browse
from placesbuild.workspace.listing import list_candidates
from tests.support import cli, write_files

FAST = ScreenSettings(model="resnet18.a1_in1k", teacher="none")


def clusters(truth, seed=0):
    random = np.random.default_rng(seed)
    return unit_rows(random.normal(size=(truth.max() + 1, 32))[truth] + 0.8 * random.normal(size=(len(truth), 32)))


def lesson(features, labels, testimony=None, answers=None):
    count = labels.max() + 1
    testimony = np.ones((len(labels), count + 2), np.float32) if testimony is None else testimony
    return Lesson(features, labels, count, testimony, np.zeros(len(labels), np.int8) if answers is None else answers)


def test_held_out_predictions_equal_refitting_without_the_image():
    features = clusters(np.arange(40) % 3)
    targets = np.eye(3, dtype=np.float32)[np.random.default_rng(1).integers(3, size=40)]
    kernel = np.exp((features @ features.T - 1) / features.var(axis=0).sum())
    held_out, mean = Student(features, 3).held_out(targets), targets.mean(axis=0)
    for row in range(40):
        rest = np.arange(40) != row
        weights = np.linalg.solve(kernel[rest][:, rest] + np.eye(39), targets[rest] - mean)
        assert held_out[row] == pytest.approx(kernel[row, rest] @ weights + mean, abs=0.01)


@pytest.mark.parametrize("wrong", [0, 0.3, 0.6])
def test_swapped_labels_are_found_inside_and_outside_the_lesson(wrong):
    random, truth = np.random.default_rng(0), np.arange(1600) % 8
    labels = np.where(random.random(1600) < wrong, (truth + random.integers(1, 8, 1600)) % 8, truth)
    features = clusters(truth)
    screener = learn(lesson(features[:800], labels[:800]))
    kept = np.r_[screener.beliefs.chance, screener(features[800:], labels[800:]).chance] >= 0.6
    assert (kept == (labels == truth)).mean() > 0.99


@pytest.mark.parametrize("witness", ["teacher", "person"])
def test_a_few_words_overturn_a_wrong_majority(witness):
    truth = (np.arange(600) % 3 > 0).astype(int)
    labels, testimony, answers = np.zeros(600, int), np.ones((600, 3), np.float32), np.zeros(600, np.int8)
    if witness == "teacher":
        logits = np.where(truth[:40, None] == 0, [[10, 5, 0]], [[0, 10, 0]]).astype(np.float32)
        testimony[:40], _ = teacher_says(*np.hsplit(logits, 3), labels[:40])
    else:
        answers[:40] = 1 - 2 * truth[:40]
    kept = learn(lesson(clusters(truth), labels, testimony, answers)).beliefs.chance >= 0.6
    assert (kept == (truth == 0)).mean() > 0.97


def test_a_phrase_that_fits_nothing_is_not_believed():
    own = np.tile(np.float32([[9, 0], [0, 0]]), (10, 1))
    rivals = np.full((20, 1), 8, np.float32)
    testimony, believed = teacher_says(own, rivals, rivals - 8, np.arange(20) % 2)
    assert believed.tolist() == [True, False] and (testimony[1::2] == 1).all()


@pytest.fixture(scope="module")
def spoiled(data, tmp_path_factory):
    """Real photographs, three in ten under the wrong label. Each file's name begins with the right one."""
    folder, names = tmp_path_factory.mktemp("spoiled"), ["coast", "forest", "mountain"]
    files = {
        f"{names[(k + (1 + n % 2) * (n % 10 < 3)) % 3]}/{name}-{n}.jpg": file.read_bytes()
        for k, name in enumerate(names)
        for n, file in enumerate(sorted((data / "oliva" / name).iterdir()))
    }
    add(folder / "pool", write_files(folder / "source", files))
    return folder / "pool"


def is_right(row):
    return row.origin.rsplit("/", 1)[1].startswith(row.category)


@pytest.mark.parametrize("taught", [8000, 90])
def test_screening_real_photographs_twice_and_undoing_it(spoiled, tmp_path, monkeypatch, taught):
    monkeypatch.setattr(scoring, "_LESSON_IMAGES", taught)
    monkeypatch.setattr(scoring, "_LESSON_IMAGES_PER_CATEGORY", 30)
    monkeypatch.setattr(scoring, "_BLOCK", 64)
    pool = shutil.copytree(spoiled, tmp_path / "pool")
    before = list(list_candidates(pool))
    result = screen(pool, FAST)
    after = list(list_candidates(pool))
    kept = [is_right(row) for row in after if row.status == "kept"]
    assert np.mean(kept) > 0.94 and sum(kept) > 0.88 * sum(map(is_right, before))
    assert result.total.rejected == sum((row.status, row.judge) == ("rejected", "model") for row in after)
    assert screen(pool, FAST) == result and list(list_candidates(pool)) == after
    assert "Diversity" in screening.sections(result, tmp_path / "out")[1].title
    assert "all,after,4," in (tmp_path / "out" / "screening_diversity.csv").read_text()
    assert unscreen(pool).withdrawn == result.total.rejected
    assert list(list_candidates(pool)) == before


def test_the_app_learns_from_answers_and_overrules_none(spoiled, tmp_path):
    pool = shutil.copytree(spoiled, tmp_path / "pool")
    screen(pool, FAST)
    with open_desk(pool, ReviewSettings()) as desk, desk.reading() as reader:
        before = browse(reader, Filter(), (0, 0, 0), 200)
        worst = min(before, key=lambda entry: entry.chance)
        with desk.writing() as workspace:
            record_decision(workspace, "one", worst.image_id, worst.category_id, True)
        batch = desk.next_batch("one", "queue", size=5)
        desk.answer(batch.id, [(place, "no") for place in range(5)])
        desk.learner.wait()
        after = browse(reader, Filter(), (0, 0, 0), 200)
    assert [entry.chance for entry in after] != [entry.chance for entry in before]
    assert screen(pool, FAST).answers >= 5
    people = sorted((entry.origin_id, entry.status) for entry in after if entry.judge == "person")
    rows = enumerate(list_candidates(pool), 1)
    assert [(origin, row.status) for origin, row in rows if row.judge == "person"] == people
    assert sum(status == "rejected" for _, status in people) == 5


def test_the_image_text_model_cleans_a_single_category(data, tmp_path):
    kitchens, forests = (sorted((data / path).iterdir()) for path in ("house-rooms/Kitchen", "oliva/forest"))
    files = {f"kitchen/kitchen-{n}.jpg": file.read_bytes() for n, file in enumerate(kitchens[:6])}
    files |= {f"kitchen/forest-{n}.jpg": file.read_bytes() for n, file in enumerate(forests[:8])}
    add(tmp_path / "pool", write_files(tmp_path / "source", files))
    result = screen(tmp_path / "pool", ScreenSettings(model=FAST.model))
    assert result.total.reasons["nothing of the kind"] == 8
    assert all(is_right(row) == (row.status == "kept") for row in list_candidates(tmp_path / "pool"))


def test_bad_options_get_one_sentence(pool):
    assert "from 0 to 1" in cli("screen", pool, "--threshold", 60, expect=2).stderr
    assert "between 0 and 1" in cli("review", pool, "--target", 98, expect=2).stderr
    assert "does not exist" in cli("review", pool / "missing", expect=1).stderr
