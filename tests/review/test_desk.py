"""Batches, controls, the sample and the server's guards, without a browser."""

import numpy as np
import pytest
import requests

from placesbuild.curate.queue import most_useful
from placesbuild.errors import PlacesbuildError
from placesbuild.reviewing.desk import open_desk
from placesbuild.reviewing.routes import review_app
from placesbuild.reviewing.server import serving
from placesbuild.reviewing.settings import ReviewSettings
from placesbuild.workspace import answers, browsing
from placesbuild.workspace.listing import list_candidates
from placesbuild.workspace.pool import unsettle
from placesbuild.workspace.precision import label_precision, precision, tally
from placesbuild.workspace.questions import Doubted
from placesbuild.workspace.reading import kept_images
from placesbuild.workspace.verdicts import settle

BEDROOM, KITCHEN = 1, 2


@pytest.fixture
def desk(pool):
    with open_desk(pool, ReviewSettings()) as opened:
        yield opened


def belongs(image):
    return image % 4 != 0


def answer(desk, batch, says=belongs):
    return desk.answer(batch.id, [(n, "yes" if says(one.image) else "no") for n, one in enumerate(batch.questions)])


def kept(desk):
    with desk.reading() as workspace:
        return {image.id for image in kept_images(workspace)}


def measured(desk):
    with desk.reading() as workspace:
        return label_precision(workspace)


@pytest.mark.parametrize(("missed", "set_aside"), [(1, False), (2, True)])
def test_a_batch_under_90_percent_is_set_aside(desk, missed, set_aside):
    first = desk.next_batch("one", "first", [BEDROOM], size=16)
    assert answer(desk, first).controls == 0
    known, before = {one.image for one in first.questions}, kept(desk)
    second = desk.next_batch("two", "first", [BEDROOM])
    controls = [one.image for one in second.questions if one.image in known]
    outcome = answer(desk, second, lambda image: belongs(image) != (image in controls[:missed]))
    assert (outcome.controls, outcome.controls_right, outcome.set_aside) == (10, 10 - missed, set_aside)
    assert (kept(desk) == before) == set_aside
    assert kept(desk) & known == set(filter(belongs, known))
    assert bool(desk.next_batch("one", "first", [BEDROOM])) == set_aside


def test_two_people_get_different_images_and_each_resumes_their_own(desk):
    one, two = (desk.next_batch(name, "first", size=15) for name in ("one", "two"))
    assert not {shown.image for shown in one.questions} & {shown.image for shown in two.questions}
    assert desk.next_batch("one", "first") == one
    answer(desk, two)
    with desk.reading() as workspace:
        assert answers.answers_by_reviewer(workspace) == {"two": 15}


def test_a_move_to_the_other_category_can_be_taken_back(desk, pool):
    before = list(list_candidates(pool))
    batch = desk.next_batch("one", "either", [BEDROOM, KITCHEN])
    desk.answer(batch.id, [(0, "other")])
    sizes = [len(list(list_candidates(pool, status="kept", category=name))) for name in ("bedroom", "kitchen")]
    assert sorted(sizes) == [39, 41]
    desk.answer(batch.id, [(0, None)])
    assert list(list_candidates(pool)) == before


def test_parting_copies_keeps_both(desk):
    with desk.writing() as workspace:
        workspace.db.execute("INSERT INTO copies (first, second, score) VALUES (1, 2, 1)")
        unsettle(workspace, [1, 2])
        settle(workspace)
        group = browsing.browse(workspace, browsing.Filter(copies=True), (0, 0, 0), 10)
        assert sorted(entry.status for entry in group) == ["duplicate", "kept"]
        browsing.set_apart(workspace, "one", 2, 1, True)
    assert {1, 2} <= kept(desk)


def test_a_slip_in_the_sample_is_asked_again_and_mended(desk):
    assert measured(desk) is None
    batch = desk.next_batch("one", "sample", size=15)
    slipped = batch.questions[0].image
    answer(desk, batch, lambda image: image != slipped)
    assert measured(desk).overall.estimate.value < 0.95
    for _ in range(2):
        again = desk.next_batch("one", "sample", size=1)
        assert [one.image for one in again.questions] == [slipped]
        answer(desk, again, lambda image: True)
    overall = measured(desk).overall
    assert (overall.estimate.value, overall.sampled) == (1, 15)


def test_the_estimate_follows_cleaning_that_comes_after_the_sample(desk):
    answer(desk, desk.next_batch("one", "sample", size=30))
    estimate, pool = measured(desk).overall.estimate, kept(desk)
    assert estimate.low < sum(map(belongs, pool)) / len(pool) < estimate.high < 1
    while batch := desk.next_batch("one", "first"):
        answer(desk, batch)
    assert measured(desk).overall.estimate.value == 1


@pytest.mark.parametrize("shares", [(0.97, 0.99, 0.9), (0.6, 0.95, 0.8)])
def test_stratified_intervals_cover_the_precision_of_what_is_left(shares):
    random, covered = np.random.default_rng(0), 0
    for _ in range(400):
        labels = [random.random(size) < share for size, share in zip((2000, 300, 900), shares, strict=True)]
        samples = (40, 150, 60)
        left = np.concatenate([np.r_[some[:n][some[:n]], some[n:]] for some, n in zip(labels, samples, strict=True)])
        strata = [tally(np.where(some[:n], 1, -2).tolist(), len(some)) for some, n in zip(labels, samples, strict=True)]
        estimate = precision(strata).estimate
        covered += estimate.low <= left.mean() <= estimate.high
    assert covered >= 0.93 * 400


def test_one_no_may_be_a_slip_and_two_are_not():
    once, twice = (precision([tally([1] * 34 + [no] * 2, 1000)]).estimate for no in (-1, -2))
    assert once.low == twice.low and twice.high < 0.995 < once.high


def test_new_images_that_nobody_has_sampled_void_the_sample():
    assert tally([1, None] * 100, 1000).sampled == 1
    whole, gapped = (precision([tally([1] * 50 + gap + [1] * 50, 1000)]) for gap in ([], [None]))
    assert gapped.sampled == 100 and gapped.estimate.low < whole.estimate.low


def test_the_queue_ranks_by_the_chance_of_mending_a_verdict():
    labels = [
        Doubted(1, 1, 1, 0.99, True, 0, 0),
        Doubted(2, 1, 2, 0.8, True, 0, 0),
        Doubted(3, 1, 3, 0.45, False, 0, 0),
        Doubted(4, 1, 3, 0.4, False, 0, 0),  # a copy of the last
        Doubted(5, 1, 5, 0.99, False, 0, 1),  # probably a slip
        Doubted(6, 1, 6, 0.999, False, 0, 2),  # said twice
    ]
    assert [label.image_id for label in most_useful(labels, 10)] == [5, 3, 2]
    assert [label.image_id for label in most_useful(labels, 2)] == [5, 3]


def test_the_server_answers_only_its_own_link_host_and_origin(desk):
    with serving(review_app(desk), 0) as link, requests.Session() as web:
        web.trust_env = False
        root = link.rsplit("/", 2)[0]
        assert root.startswith("http://127.0.0.1:")
        assert web.get(link.rstrip("/")).url == link
        assert web.get(link + "image/1/small").headers["Content-Type"] == "image/jpeg"
        for path in ("/", "/image/1/small", "/wrong/image/1/small", "/é/"):
            assert web.get(root + path).status_code == 403
        for header in ({"Host": "example.test"}, {"Origin": "http://example.test"}, {"Sec-Fetch-Site": "same-site"}):
            assert web.post(link + "api/overview", json={"reviewer": "one"}, headers=header).status_code == 403
        for path in ("image/9999/small", f"image/{2**70}/small", "catalogue.sqlite", "static/%2e%2e/server.py"):
            assert web.get(link + path).status_code == 404
        bad = {"deal": {"reviewer": " ", "task": "first"}, "answers": {"batch": 1, "choices": []}, "browse": [1]}
        for name, fields in bad.items():
            assert web.post(f"{link}api/{name}", json=fields).status_code == 400
        with pytest.raises(PlacesbuildError, match="in use"), serving(review_app(desk), int(root.split(":")[2])):
            pass
