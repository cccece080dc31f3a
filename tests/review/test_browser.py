"""The app in a real browser."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import Queue

import pytest
from playwright.sync_api import expect

from placesbuild.errors import PlacesbuildError
from placesbuild.report import human_judge
from placesbuild.reviewing.desk import open_desk
from placesbuild.reviewing.routes import review_app
from placesbuild.reviewing.server import serving
from placesbuild.reviewing.settings import ReviewSettings
from placesbuild.reviewing.similarity import judge_by_hand
from placesbuild.workspace.listing import list_candidates
from tests.support import command_line, picture, write_files

expect.set_options(timeout=20_000)


def sign_in(page, link, name="tester"):
    page.goto(link)
    page.get_by_role("textbox").fill(name)
    page.keyboard.press("Enter")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def stored(page):
    for _ in range(400):
        if not page.evaluate("Object.keys(localStorage).some((key) => key.startsWith('unsent:'))"):
            return
        page.wait_for_timeout(50)
    pytest.fail("answers are still unsent")


def by_people(pool):
    rows = [row.status for row in list_candidates(pool) if row.judge == "person"]
    return rows.count("kept"), rows.count("rejected")


@pytest.fixture
def link(pool):
    with open_desk(pool, ReviewSettings()) as desk, serving(review_app(desk), 0) as served:
        yield served


def test_both_rounds_with_undo_and_a_reload(page, link, pool):
    sign_in(page, link)
    expect(page.get_by_text("80 left")).to_be_visible()
    press(page, "3")
    expect(page.get_by_text("Is this: bedroom?")).to_be_visible()
    expect(page.get_by_text("Sleeping room")).to_be_visible()
    expect(page.locator(".tile img").last).to_have_js_property("naturalWidth", 320)
    press(page, "y", "y", "y", "y", "z")
    stored(page)
    assert by_people(pool) == (3, 0)

    page.reload()
    expect(page.locator(".tile.yes")).to_have_count(3)
    press(page, "Enter", "Space", "Enter")
    expect(page.get_by_text("Batch done")).to_be_visible()
    assert by_people(pool) == (4, 36)
    press(page, "z")
    expect(page.get_by_text("25 of 40")).to_be_visible()
    press(page, "Enter")
    expect(page.get_by_text("Batch done")).to_be_visible()

    press(page, "Escape")
    expect(page.get_by_text("4 left")).to_be_visible()
    press(page, "4")
    expect(page.locator(".tile.yes")).to_have_count(4)
    press(page, "v")
    expect(page.locator(".tile")).to_have_count(1)
    press(page, "n", "Enter", "Enter", "y")
    expect(page.get_by_text("Batch done")).to_be_visible()
    assert by_people(pool) == (3, 37)


def test_the_app_says_when_the_target_is_reached(page, link):
    sign_in(page, link + "#sample")
    expect(page.get_by_text("0 of 80")).to_be_visible()
    press(page, "Enter", "Enter", "Enter", "Enter")
    expect(page.get_by_text("Target reached")).to_be_visible()


def test_a_or_b_moves_an_image(page, link, pool):
    sign_in(page, link + "#either/1/2")
    expect(page.get_by_text("bedroom or kitchen?")).to_be_visible()
    press(page, "Space")
    stored(page)
    assert by_people(pool) == (1, 1)


def test_browsing_restores_and_takes_back(page, link, pool):
    sign_in(page, link + "#browse", name="<b>tester</b>")
    page.get_by_label("reason").select_option("too small")
    expect(page.locator(".tile")).to_have_count(1)
    press(page, "r")
    expect(page.locator("dl")).to_contain_text("<b>tester</b>")
    assert by_people(pool) == (1, 0)
    press(page, "z")
    expect(page.locator(".badge")).to_have_text("too small")
    assert by_people(pool) == (0, 0)


@contextmanager
def command(pool, port):
    line = command_line("review", pool, "--port", port)
    with subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server, server.stdout.readline().split()[-1]
        finally:
            server.kill()


def test_a_killed_server_loses_nothing(page, pool):
    with command(pool, 0) as (_, link):
        sign_in(page, link + "#first")
        expect(page.locator(".tile")).to_have_count(24)
        press(page, "y", "n")
        stored(page)
    assert by_people(pool) == (1, 1)
    press(page, "y", "y")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")

    with command(pool, link.split(":")[2].split("/")[0]) as (server, link):
        page.goto(link + "#first")
        expect(page.get_by_text("4 of 40")).to_be_visible()
        server.terminate()
        assert "tester" in server.stdout.read() and server.wait() == 0
    assert by_people(pool) == (3, 1)


def test_similarity_trials_resume_and_report(page, tmp_path):
    names = ("alpha", "beta", "gamma")
    datasets = [
        write_files(tmp_path / name, {f"room/{n}.jpg": picture(50 * k + n) for n in range(6)})
        for k, name in enumerate(names)
    ]
    options = {"out": tmp_path / "out", "models": ["resnet18.a1_in1k"], "trials": 2, "hash_only": True, "port": 0}

    def sit(already, keys):
        links, done = Queue(), threading.Event()
        with ThreadPoolExecutor() as threads:
            running = threads.submit(judge_by_hand, datasets, announce=links.put, done=done, **options)
            running.add_done_callback(lambda ended: links.put(ended.exception()))
            try:
                sign_in(page, links.get())
                expect(page.get_by_text(f"{already} of 6")).to_be_visible()
                expect(page.locator(".pair")).to_have_count(12)
                expect(page.locator(".pair img").last).to_have_js_property("naturalWidth", 224)
                assert not any(name in page.content() for name in names)
                press(page, *keys)
                page.get_by_text("Finish for everyone").click()
                expect(page.get_by_text("Thank you")).to_be_visible()
                return running.result(60)
            finally:
                done.set()

    assert sit(0, ["1", "q", "f", "z"]).answered == 2
    result = sit(2, ["2", "3", "ArrowRight", "Enter", "a"])
    assert (result.answered, result.reviewers) == (6, {"tester": 6})
    for judge in result.judges.values():
        assert sum(estimate.value for estimate in judge.diversity.values()) == pytest.approx(2)
        assert sum(estimate.value for estimate in judge.density.values()) == pytest.approx(1)
    assert list(result.agreement) == ["resnet18.a1_in1k"]
    human_judge.sections(result, tmp_path / "out")
    assert "human,room,density,alpha" in (tmp_path / "out" / "human_judge.csv").read_text()
    with pytest.raises(PlacesbuildError, match="begun with other --seed"):
        judge_by_hand(datasets, seed=1, **options)
