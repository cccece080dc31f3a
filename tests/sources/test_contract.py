"""What every source must do, over recorded replies and a server that acts out each service."""

import json
import socket
from itertools import pairwise

import pytest

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.provenance import Credit
from placesbuild.sources.licenses import allows, parse_licenses
from placesbuild.sources.registry import SOURCES, open_source
from placesbuild.sources.source import Page, SourceError, SourceOptions, SourceParked
from tests.sources.services import LICENSES, SPENT, Answer, Call, every_hit

LICENSED = ("commons", "flickr", "openverse")
LEAST_SECONDS_APART = {"commons": 60 / 200, "flickr": 1, "openverse": 60 / 20, "serpapi": 1, "searxng": 1}

every_source = pytest.mark.parametrize("name", SOURCES)


@every_source
def test_pages_give_every_photograph_once_in_rank_order_with_its_credit(name, source, services):
    services.total = 230 if name != "flickr" else 1100
    hits = every_hit(source(name))
    unique = list(dict.fromkeys(hits))
    assert [hit.url for hit in unique] == [services.photo(n) for n in range(services.total)]
    assert len(hits) - len(unique) <= (35 if "searxng" in name else 0)  # SearXNG ends only by repeating a page.
    for n, hit in enumerate(unique):
        assert hit.credit.title == f"Photo {n}"
        assert hit.credit.page.endswith(f"/{n}")
        if name in LICENSED:
            assert (hit.credit.author, hit.credit.license) == (f"Author {n}", LICENSES[n % 3][0])
            assert hit.credit.license_url.startswith("https://creativecommons.org/")


@every_source
def test_a_cursor_works_in_a_later_run(name, source, services):
    services.total = 1100
    running = source(name)
    cursor = running.search("kitchen", None).cursor
    assert source(name).search("kitchen", cursor) == running.search("kitchen", cursor)


@pytest.mark.parametrize("name", [name for name in SOURCES if name != "flickr"])
def test_paging_stops_at_the_limit_of_the_service(name, source, services):
    services.total = 10_100
    opened = source(name)
    depth = {"openverse": 240, "serpapi-bing": 100 * 28}.get(name, 50 * 35 if "searxng" in name else 10_000)
    assert len(every_hit(opened)) == depth <= opened.max_results


@every_source
def test_no_results_is_an_empty_last_page(name, source):
    assert source(name).search("nothing", None) == Page((), None)


@every_source
def test_words_reach_the_service_as_typed(name, source, services):
    text = '침실 a/b "c" & d=e#f ../g+h%20'
    source(name, contact="me@example.org\r\nX-Injected: 1").search(text, None)
    call = services.calls[-1]
    assert any(value.endswith(text) for value in call.query.values())
    assert call.headers["User-Agent"].startswith("placesbuild/")
    assert "(me@example.org" in call.headers["User-Agent"]
    assert "X-Injected" not in call.headers


@every_source
def test_a_licence_filter_is_sent_or_refused(name, source, services):
    families = parse_licenses("cc0,pd")
    if name not in LICENSED:
        with pytest.raises(UsageError, match="gives no licences"):
            source(name, licenses=families)
        return
    hits = every_hit(source(name, licenses=families))
    sent = {"commons": "haslicense:unrestricted", "flickr": "8,9,10", "openverse": "cc0,pdm"}[name]
    assert any(sent in value for value in services.calls[-1].query.values())
    allowed = [hit.url for hit in hits if allows(families, hit.credit.license)]
    assert allowed == [services.photo(n) for n in range(1, 130, 3)]


@every_source
def test_calls_keep_the_pace_of_the_service(name, source, services, clock, as_if_public):
    times, answer = [], services.answer
    services.answer = lambda call: times.append(clock.now) or answer(call)
    opened = source(name)
    for _ in range(4):
        opened.search("kitchen", None)
    least = LEAST_SECONDS_APART[name.split("-")[0]]
    assert min(later - earlier for earlier, later in pairwise(times)) >= least
    assert opened.seconds_per_call >= least


@every_source
def test_only_searxng_is_paced_on_loopback(name, source, clock):
    opened = source(name)
    opened.search("kitchen", None)
    opened.search("kitchen", None)
    assert bool(clock.waits) == ("searxng" in name)


@every_source
def test_passing_faults_are_retried_after_the_wait_asked_for(name, source, services, clock):
    opened = source(name)
    expected = opened.search("kitchen", None)
    hang_up = lambda handler: setattr(handler, "close_connection", True)  # noqa: E731
    services.script += [Answer(b"", 503, {"Retry-After": "42"}), Answer(b'{"resu'), Answer(b"", 502), hang_up, hang_up]
    assert opened.search("kitchen", None) == expected
    assert pytest.approx(42) in clock.waits


@every_source
def test_a_spent_quota_parks_the_source(name, source, services):
    services.quota = dict.fromkeys(SPENT, 0)
    with pytest.raises(SourceParked):
        source(name).search("kitchen", None)
    assert len(services.calls) <= 5


@every_source
@pytest.mark.parametrize(
    "answer",
    [
        Answer(b"<html>Blocked</html>", 403),
        Answer(b"<html>Welcome</html>"),
        Answer({"hello": "world"}),
        Answer({"error": "No\ngood"}),
        Answer([1, 2]),
        Answer(b"", 500),
        Answer(b"", 302, {"Location": "/login?next=secret"}),
    ],
    ids=["403", "page", "other JSON", "error", "list", "500", "redirect"],
)
def test_a_broken_service_is_named_in_one_sentence(name, answer, source, services):
    services.answer = lambda call: answer
    with pytest.raises(SourceError) as caught:
        source(name).search("kitchen", None)
    assert not isinstance(caught.value, SourceParked)
    assert services.url.removeprefix("http://") in str(caught.value)
    assert "\n" not in str(caught.value)
    assert "secret" not in str(caught.value)
    assert len(services.calls) <= 3


@every_source
def test_an_unreachable_service_fails_without_retries(name, services, clock):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        opened = open_source(f"{name}=http://127.0.0.1:{unlistening.getsockname()[1]}", SourceOptions(stop=clock))
        with pytest.raises(SourceError, match="cannot be reached: nothing accepts the connection"):
            opened.search("kitchen", None)
    assert clock.waits == []


def damaged(value, junk):
    """Each copy of a reply that has one value replaced."""
    yield junk
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        for changed in damaged(child, junk):
            copy = value.copy()
            copy[key] = changed
            yield copy


@pytest.mark.parametrize("name", [*LICENSED, "serpapi-google", "searxng"])
@pytest.mark.parametrize("junk", [None, [[]], {"a": -1.5}, "\ud800\x1b[2J"], ids=["null", "list", "object", "text"])
def test_a_field_of_the_wrong_kind_never_crashes(name, junk, source, services):
    services.total = 1
    opened = source(name)
    opened.search("kitchen", None)
    last = services.calls[-1]
    for reply in list(damaged(services.answer(Call(last.path, last.query, last.headers)).body, junk)):
        services.script.append(Answer(reply))
        try:
            page = opened.search("kitchen", None)
        except PlacesbuildError as error:
            assert str(error).isprintable()
        else:
            assert all((hit.url + hit.credit.title + hit.credit.author).isprintable() for hit in page.hits)


RECORDED = [
    (
        "commons",
        ["commons/search-v2-2026.json"],
        2,
        "/960px-Col._John_Singleton",
        {"author": "Civil War Glass Negatives", "license": "public-domain"},
    ),
    (
        "commons",
        [f"commons/continuation-v1-part{part}.json" for part in (1, 2, 3)],
        9,
        "Minchinmavida_Volcano.jpg",
        {"author": "The original uploader was Elvezio at Italian Wikipedia.", "title": "Minchinmavida Volcano.jpg"},
    ),
    (
        "flickr",
        ["flickr/search-2020.json"],
        30,
        "49514337848_bbdbb5f761_b.jpg",
        {"page": "https://www.flickr.com/photos/7478087@N06/49514337848", "license": "CC-BY-NC-SA-2.0"},
    ),
    (
        "openverse",
        ["openverse/search-2024.json"],
        1,
        "2992443258_c7882e2d3e_b.jpg",
        {"title": "000742 - Alcalá de Henares", "author": "M.Peinado", "license": "CC-BY-2.0"},
    ),
    ("openverse", ["openverse/search-empty-2024.json"], 0, "", {}),
    ("searxng", ["searxng/images-2026-scrubbed.json"], 1, "img1.example/a.png", {"page": "https://site1.example/page"}),
]


@pytest.mark.parametrize(("name", "files", "count", "url", "credit"), RECORDED, ids=[row[1][0] for row in RECORDED])
def test_recorded_replies(name, files, count, url, credit, source, services, data):
    """The hits name real hosts, and are never fetched."""
    services.script += [Answer(json.loads((data / "replies" / file).read_bytes())) for file in files]
    hits = source(name).search("kitchen", None).hits
    assert (len(hits), len(services.calls)) == (count, len(files))
    assert url in (hits[0].url if hits else "")
    first = hits[0].credit if hits else Credit()
    assert {key: getattr(first, key) for key in credit} == credit
    if name in LICENSED:
        assert all(allows(parse_licenses("cc"), hit.credit.license) and hit.credit.page for hit in hits)
