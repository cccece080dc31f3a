import json
import os
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing

import pytest

import placesbuild
from placesbuild import parallel
from placesbuild.categories import category_key, folder_name
from placesbuild.collect.add import add
from placesbuild.errors import PlacesbuildError
from placesbuild.parallel import parallel_map
from tests.support import cli, cli_json, encoded, listed, picture, write_files


@pytest.fixture
def photos(tmp_path):
    files = {
        f"{room}/{number}.jpg": picture(seed + number)
        for seed, room in ((0, "attic"), (10, "Boiler Room"))
        for number in range(3)
    }
    odd = {"attic/small.jpg": picture(20, (150, 150)), "attic/broken.jpg": b"no", "attic/again.jpg": picture(0)}
    return write_files(tmp_path / "photos", files | odd)


def test_add_status_and_list_agree_and_leave_the_input_alone(photos, tmp_path):
    before = {path: (path.read_bytes(), path.stat().st_nlink) for path in photos.rglob("*.jpg")}
    added = cli("add", tmp_path / "pool", photos)
    assert "broken.jpg (not an image)" in added.stderr
    status, rows = cli_json("status", tmp_path / "pool"), listed(tmp_path / "pool")
    assert status["funnel"] == {"found": 9, "fetched": 9, "too_small": 1, "rejected": 1, "copies": 1, "kept": 6}
    assert Counter(row["status"] for row in rows) == +Counter(status["counts"])
    assert len(json.loads(cli("list", tmp_path / "pool", "--category", "boiler_room", "--json").stdout)["rows"]) == 3
    assert {path: (path.read_bytes(), path.stat().st_nlink) for path in photos.rglob("*.jpg")} == before


def test_a_new_threshold_needs_no_second_read_and_is_remembered(photos, tmp_path):
    add(tmp_path / "pool", photos)
    for min_size, kept in ((100, 7), (None, 7), (241, 0), (200, 6)):
        result = add(tmp_path / "pool", photos, min_size=min_size)
        assert (result.read, result.status.funnel.kept) == (0, kept)


def test_adding_again_follows_changed_and_relabelled_files(photos, tmp_path):
    add(tmp_path / "pool", photos)
    (photos / "attic/1.jpg").rename(photos / "Boiler Room/moved.jpg")
    (photos / "attic/0.jpg").write_bytes(encoded(picture(30)))
    result = add(tmp_path / "pool", photos)
    assert (result.read, result.status.conflicts) == (2, 0)
    assert {name: counts["kept"] for name, counts in result.status.categories.items()} == {"Boiler Room": 4, "attic": 3}


def test_a_workspace_works_after_it_is_moved(photos, tmp_path):
    add(tmp_path / "pool", photos)
    shutil.rmtree(photos)
    moved = (tmp_path / "pool").rename(tmp_path / "moved #1?")
    assert add(tmp_path / "other", moved).status.funnel.kept == 6


def test_a_newer_or_damaged_workspace_and_a_foreign_folder_are_refused(photos, tmp_path):
    add(tmp_path / "pool", photos)
    with closing(sqlite3.connect(tmp_path / "pool" / "catalogue.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "newer placesbuild" in cli("status", tmp_path / "pool", expect=1).stderr
    (tmp_path / "pool" / "catalogue.sqlite").write_bytes(b"rubbish" * 1000)
    assert "cannot be used" in cli("list", tmp_path / "pool", expect=1).stderr
    with pytest.raises(PlacesbuildError, match="holds other files"):
        add(write_files(tmp_path / "papers", {"thesis.tex": b""}), photos)


def test_missing_and_empty_folders_get_one_sentence(tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments in (("status", "nowhere"), ("list", "empty"), ("add", "pool", "nowhere"), ("add", "pool", "empty")):
        done = cli(*arguments, expect=1, cwd=tmp_path)
        assert not done.stdout and len(done.stderr.splitlines()) == 1 and arguments[-1] in done.stderr
    assert not (tmp_path / "pool").exists()


@pytest.mark.parametrize(
    ("command", "unwanted"),
    [("--help", "numpy torch PIL pydantic"), ("status pool", "numpy torch PIL"), ("add pool photos", "torch")],
)
def test_commands_load_only_what_they_use(photos, tmp_path, command, unwanted):
    add(tmp_path / "pool", photos)
    run = [sys.executable, "-X", "importtime", "-m", "placesbuild", *command.split()]
    report = subprocess.run(run, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "typer" in loaded and loaded.isdisjoint(unwanted.split())


def test_every_public_name_resolves_and_every_function_is_documented():
    public = [getattr(placesbuild, name) for name in placesbuild.__all__]
    assert all(map(callable, public)) and all(item.__doc__ for item in public) and placesbuild.crawl in public


def test_the_library_needs_no_main_guard(tmp_path):
    script = "from placesbuild import parallel\nparallel.SECONDS_ON_THREADS = -1\n"
    script += "print(list(parallel.parallel_map(abs, range(-5, 0))))"
    write_files(tmp_path, {"script.py": script.encode()})
    assert subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True) == "[5, 4, 3, 2, 1]\n"


def test_a_long_job_moves_from_threads_to_processes_in_order(monkeypatch):
    def tasks():
        yield from range(10)
        monkeypatch.setattr(parallel, "SECONDS_ON_THREADS", -1)
        yield from range(10, 20)

    monkeypatch.setattr(parallel, "SECONDS_ON_THREADS", 1e9)
    results = list(parallel_map(lambda task: (task, os.getpid()), tasks()))
    assert [(task, pid == os.getpid()) for task, pid in results] == [(task, task < 10) for task in range(20)]


def test_a_dead_worker_is_a_clear_error_and_the_next_map_works(monkeypatch):
    monkeypatch.setattr(parallel, "SECONDS_ON_THREADS", -1)
    with pytest.raises(PlacesbuildError, match="worker process died"):
        list(parallel_map(os._exit, [1] * 4))
    assert list(parallel_map(abs, range(-50, 0))) == list(range(50, 0, -1))


def test_category_names_match_by_spelling_but_not_by_meaning():
    assert (
        len(set(map(category_key, ["Living Room", "living_room", "LivingRoom", "/l/living_room", "living-room"]))) == 1
    )
    distinct = ["1", "-1", "1.5", "15", "c", "c++", "c#", "कल", "काल", "church/indoor", "church/outdoor", "?", "!"]
    assert len(set(map(category_key, distinct))) == len(distinct)


@pytest.mark.parametrize(
    "name", ["..", "../up", "a/b", "a\\b", "CON", 'say "cheese"', "부엌" * 100, ".hidden", "/", "a\0b"]
)
def test_folder_names_are_one_visible_folder(tmp_path, name):
    (tmp_path / folder_name(name)).mkdir()
    (made,) = tmp_path.iterdir()
    assert made.name == folder_name(name) and not made.name.startswith(".") and made.name != "CON"
