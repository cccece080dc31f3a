import json
import os
import random
import signal
import subprocess
import time
from collections import Counter
from functools import cache

import pytest

from benchmarks.quota import calls_at_fixed_depth, calls_when_planned, simulated_service
from placesbuild.collect import searching
from placesbuild.collect.crawl import crawl
from placesbuild.collect.settings import CrawlSettings
from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.workspace.listing import list_candidates
from tests.support import cli, cli_json, command_line, encoded, listed, picture


@cache
def numbered(number, size=(320, 240)):
    return encoded(picture(number, size))


def library(serve, results):
    """A Commons whose queries return these photograph numbers; `/N-small.jpg` is a smaller copy of N."""

    def photograph(request):
        number, _, small = request.route.strip("/.jpg").partition("-")
        request.reply(200, numbered(int(number), (280, 210) if small else (320, 240))) if number.isdecimal() else (
            request.reply(404)
        )

    site = serve()
    site.default = photograph
    return site, site.search_with(lambda text: [f"/{name}.jpg" for name in results(text)])


def settings(source, **options):
    return CrawlSettings(sources=[source], allow_private_hosts=True, **options)


def test_one_url_from_two_queries_and_two_categories_is_fetched_once(serve, tmp_path):
    results = {"hovel": [1, 2], "old hovel": [2, 3], "vault": [3, 4], "old vault": ["4-small", "gone"]}
    site, source = library(serve, results.get)
    result = crawl(tmp_path, settings(source, categories="hovel,vault", adjectives=["old"]))
    rows = {(row.origin.removeprefix(site.url), row.category): row for row in list_candidates(tmp_path)}
    assert {key: row[2:4] for key, row in rows.items()} == {
        ("/1.jpg", "hovel"): ("kept", ""),
        ("/2.jpg", "hovel"): ("kept", ""),
        ("/3.jpg", "hovel"): ("kept", ""),
        ("/3.jpg", "vault"): ("duplicate", "label conflict"),
        ("/4.jpg", "vault"): ("kept", ""),
        ("/4-small.jpg", "vault"): ("duplicate", "copy"),
        ("/gone.jpg", "vault"): ("failed", "HTTP 404"),
    }
    assert max(Counter(path for path, _, _ in site.requests if path.endswith(".jpg")).values()) == 1
    twice = rows["/2.jpg", "hovel"]
    assert (twice.source, twice.query, twice.rank, twice.other_queries) == ("commons", "hovel", 2, "commons: old hovel")
    assert (twice.license, twice.page, twice.fetched_at[:2]) == ("CC-BY-4.0", site.url, "20")
    assert rows["/4.jpg", "vault"].group == rows["/4-small.jpg", "vault"].group != twice.group
    assert result.status.conflicts == 1
    assert {name: (brought.results, brought.new) for name, brought in result.status.adjectives.items()} == {
        "": (4, 4),
        "old": (4, 3),
    }
    assert {row["author"] for row in listed(tmp_path)} == {"'=1+1 studio"}


def test_categories_fill_exactly_to_the_target_and_go_on_when_it_rises(serve, tmp_path):
    def results(text):
        start = 1000 * len(text)
        return [
            name for number in range(start, start + 80) for name in ([number, "gone"] if "cave" in text else [number])
        ]

    site, source = library(serve, results)
    for target in (7, 40, 40):
        before = len(site.requests)
        result = crawl(tmp_path, settings(source, categories="cave,lagoon", adjectives="none", per_category=target))
        assert [counts["kept"] for counts in result.status.categories.values()] == [target, target]
    assert len(site.requests) == before
    assert sum(path.endswith(".jpg") for path, _, _ in site.requests) == 81


def test_odd_category_names_are_searched_as_typed(serve, tmp_path):
    names = ["부엌", "AC/DC stage", '../"loft"']
    _, source = library(serve, lambda text: [names.index(text)])
    result = crawl(tmp_path, settings(source, categories=names, adjectives="none"))
    assert {name: counts["kept"] for name, counts in result.status.categories.items()} == dict.fromkeys(names, 1)


def test_a_licence_restricts_the_crawl(serve, tmp_path):
    site, source = library(serve, lambda text: [1])
    with pytest.raises(PlacesbuildError, match="licence"):
        crawl(tmp_path, settings(source, categories="hovel", adjectives="none", license="cc0"))
    assert not site.asked("/1.jpg")
    assert crawl(tmp_path, settings(source, categories="hovel", adjectives="none", license="by")).stored == 1


def test_a_service_that_gives_nothing_is_named_and_asked_again_next_time(serve, tmp_path):
    answers = []
    site, source = library(serve, lambda text: answers)
    failed = cli("crawl", tmp_path, "--categories", "hovel", "--source", source, expect=1)
    assert failed.stderr.strip().endswith("commons returned no results for any query.")
    assert len(site.requests) < 100
    answers.append(1)
    assert crawl(tmp_path, settings(source, categories="hovel", adjectives="none")).stored == 1


def test_errors_and_dead_services_get_one_sentence(serve, tmp_path):
    site = serve({"/w/api.php": json.dumps({"error": {"code": "readapidenied", "info": "No entry"}}).encode()})
    arguments = ("crawl", tmp_path, "--categories", "hovel", "--source", f"commons={site.url}/w/api.php")
    assert "No entry" in cli(*arguments, expect=1).stderr
    site.close()
    (line,) = [line for line in cli(*arguments, expect=1).stderr.splitlines() if line and "Crawling" not in line]
    assert "Commons" in line and "reach" in line


def test_downloads_that_all_fail_do_not_spend_the_whole_quota(serve, tmp_path):
    site, source = library(serve, lambda text: [f"{text}{number}".replace(" ", "") for number in range(200)])
    with pytest.raises(PlacesbuildError, match=r"private address.*--allow-private-hosts"):
        crawl(tmp_path, CrawlSettings(categories="hovel", sources=[source]))
    assert len(site.requests) < 40


def test_many_old_failures_do_not_stop_a_new_search(serve, tmp_path):
    _, source = library(serve, lambda text: [1])
    broken = serve({"/robots.txt": (500,)})
    (tmp_path / "old.txt").write_text("\n".join(f"{broken.url}/{number}" for number in range(600)))
    with pytest.raises(PlacesbuildError, match=r"HTTP 500 for robots.txt \(600\)"):
        crawl(tmp_path / "pool", CrawlSettings(urls=tmp_path / "old.txt", allow_private_hosts=True))
    assert crawl(tmp_path / "pool", settings(source, categories="hovel", adjectives="none")).stored == 1


def test_sources_are_told_the_minimum_size_that_the_workspace_remembers(serve, tmp_path, monkeypatch):
    told, open_source = [], searching.open_source
    monkeypatch.setattr(
        searching, "open_source", lambda spec, options: told.append(options.min_size) or open_source(spec, options)
    )
    _, source = library(serve, lambda text: [1])
    for min_size in (None, 100, None):
        crawl(tmp_path, settings(source, categories="hovel", adjectives="none", min_size=min_size))
    assert told == [200, 100, 100]


def test_a_dry_run_counts_and_touches_nothing(serve, tmp_path):
    site, source = library(serve, lambda text: [])
    arguments = ("crawl", tmp_path / "pool", "--categories", "places205", "--source", source, "--dry-run")
    forecast = cli_json(*arguments, "--adjectives", "old,sunny", "--per-category", 100)
    assert forecast["queries"][:3] == ["abbey", "old abbey", "sunny abbey"]
    assert (forecast["sources"]["commons"]["queries"], forecast["sources"]["commons"]["fewest_calls"]) == (615, 410)
    assert "205 categories" in cli(*arguments).stdout
    assert not site.requests and not (tmp_path / "pool").exists()


@pytest.mark.parametrize(
    "options",
    [{}, {"categories": "a", "urls": "b"}, {"urls": "a", "per_host": 0}, {"categories": "a", "category": "b"}],
)
def test_settings_that_cannot_work_are_usage_errors(options):
    with pytest.raises(UsageError):
        CrawlSettings(**options)


@pytest.mark.parametrize(("loose", "depths"), [(False, (1, 2, 5)), (True, (1, 2, 5, 10, 20))])
def test_planning_needs_fewer_calls_than_fixed_depths(loose, depths):
    service = simulated_service(categories=3, seed=3, loose=loose)
    planned = calls_when_planned(service, target=2500)
    assert all(planned < calls_at_fixed_depth(service, 2500, depth) for depth in depths)


def test_a_crawl_killed_twenty_times_ends_as_an_unbroken_one(serve, tmp_path):
    def results(text):
        chance = random.Random(text)
        start = {"hovel": 0, "vault": 250, "yurt": 500}[text.split()[-1]]
        kinds = ["{}", "{}", "{}", "{}-small", "gone{}"]
        return [chance.choice(kinds).format(start + chance.randrange(300)) for _ in range(120)]

    site, source = library(serve, results)
    answer = site.default

    def arguments(name):
        options = ("--categories", "hovel,vault,yurt", "--adjectives", "old,dark,tidy", "--per-category", 150)
        return ("crawl", tmp_path / name, *options, "--source", source, "--allow-private-hosts")

    cli(*arguments("unbroken"))
    # A slower server leaves work for all twenty runs.
    site.default = lambda request: (time.sleep(0.06), answer(request))
    chance = random.Random(0)
    for _ in range(20):
        process = subprocess.Popen(command_line(*arguments("killed")), start_new_session=True)
        countdown = len(site.requests) + chance.randrange(1, 70)
        while len(site.requests) < countdown and process.poll() is None:
            time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.05))
        assert process.poll() is None
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    site.default = answer
    cli(*arguments("killed"))

    def catalogue(name):
        status = cli_json("status", tmp_path / name) | {"workspace": None}
        return status, [row | {"fetched_at": None} for row in listed(tmp_path / name)]

    assert catalogue("killed") == catalogue("unbroken")
    for row in listed(tmp_path / "killed"):
        assert not row["file"] or (tmp_path / "killed" / row["file"]).stat().st_size
