"""What is particular to one service, the limits of the shared client, and finding a source by name."""

import gzip
import random
import threading

import pytest

from placesbuild.errors import UsageError
from placesbuild.sources.registry import open_source
from placesbuild.sources.source import QueryRefused, SourceError, SourceOptions, SourceParked
from placesbuild.sources.transport import MAX_REPLY_BYTES
from tests.sources.services import KEYS, Answer, every_hit


def wiki_reply(*infos, **more):
    pages = [{"pageid": n + 1, "title": "File:A", "imageinfo": [info]} for n, info in enumerate(infos)]
    return Answer({"query": {"pages": pages}} | more)


def test_commons_needs_a_contact_that_reaches_someone(source, as_if_public):
    for contact in (None, " ", "me"):
        with pytest.raises(UsageError, match="--contact"):
            source("commons", contact=contact).require_access()
    source("commons", contact="me@example.org").require_access()


@pytest.mark.parametrize("path", ["", "/", "/w", "/w/", "/w/api.php", "/w/index.php?title=Main_Page"])
def test_commons_finds_the_api(path, services):
    assert len(open_source(f"commons={services.url}{path}", SourceOptions()).search("kitchen", None).hits) == 50


def test_commons_sends_filters_only_to_an_engine_that_reads_them(source, services):
    source("commons", min_size=600).search("kitchen", None)
    assert services.calls[-1].query["gsrsearch"] == "filetype:bitmap filew:>600 fileh:>600 kitchen"
    assert services.calls[-1].query["iiurlwidth"] == "1280"
    services.extensions = []
    source("commons").search("kitchen", None)
    assert services.calls[-1].query["gsrsearch"] == "kitchen"


def test_commons_errors_come_with_status_200(source, services, clock, as_if_public):
    opened = source("commons")
    services.script += [Answer({"error": {"code": code}}) for code in ("maxlag", "cirrussearch-too-busy-error")]
    assert opened.search("kitchen", None).hits
    assert clock.waits[:2] == [5, 10]
    services.script.append(Answer({"error": {"code": "cirrussearch-query-too-long", "info": "Too long."}}))
    with pytest.raises(QueryRefused, match="Too long"):
        opened.search("kitchen", None)
    services.script.append(Answer({"error": {"code": "readapidenied", "info": "You need read permission."}}))
    with pytest.raises(SourceError, match="read permission"):
        opened.search("kitchen", None)


def test_commons_rests_after_a_slow_call(source, services, clock, as_if_public):
    opened = source("commons")
    services.script.append(lambda handler: (clock.wait(1.5), handler.send(wiki_reply())))
    opened.search("kitchen", None)
    opened.search("kitchen", None)
    assert clock.waits == [1.5, 5]


def test_commons_chooses_a_usable_rendition(source, services):
    services.script.append(
        wiki_reply(
            {"url": "http://a/unscaled", "thumberror": "failed"},
            {"url": "http://a/panorama", "height": 900, "thumburl": "http://a/strip", "thumbheight": 100},
            {"url": "http://a/tiny", "height": 90, "thumburl": "http://a/tiny", "thumbheight": 90},
            {"url": "http://a/drawing", "thumburl": "http://a/drawing.png", "mime": "image/svg+xml"},
            {"filehidden": True},
        )
    )
    assert [hit.url[9:] for hit in every_hit(source("commons"))] == ["unscaled", "panorama", "tiny"]


def test_commons_keeps_the_current_upload_of_a_file(source, services):
    older = {"continue": {"iistart": "2020-01-01T00:00:00Z", "continue": "||"}}
    services.script += [wiki_reply({"url": "http://a/new"}, **older), wiki_reply({"url": "http://a/old"})]
    assert [hit.url for hit in every_hit(source("commons"))] == ["http://a/new"]


@pytest.mark.parametrize("spread", [4e8, 1e6], ids=["over years", "over days"])
def test_flickr_reaches_every_photo_past_4000(spread, source, services):
    services.total = 9000
    dates = random.Random(0).sample(range(1_200_000_000, 1_200_000_000 + int(spread)), services.total)
    services.uploaded = dates.__getitem__
    urls = [hit.url for hit in every_hit(source("flickr"))]
    assert urls[:4000] == [services.photo(n) for n in range(4000)]
    assert sorted(urls[4000:]) == sorted(services.photo(n) for n in range(9000))
    assert len(services.calls) < 100


def test_flickr_moves_on_from_a_moment_with_more_photos_than_it_can_list(source, services):
    services.total = 5100
    services.uploaded = lambda n: 1_500_000_000 if n < 5000 else 1_300_000_000
    urls = {hit.url for hit in every_hit(source("flickr"))}
    assert urls == {services.photo(n) for n in (*range(4000), *range(5000, 5100))}


def test_flickr_retries_when_it_says_it_is_unavailable(source, services):
    failures = [(105, "Service currently unavailable"), (201, "Sorry, the API service is not currently available.")]
    services.script += [Answer({"stat": "fail", "code": code, "message": message}) for code, message in failures]
    assert source("flickr").search("kitchen", None).hits


@pytest.mark.parametrize(
    ("name", "variable"),
    [("flickr", "FLICKR_API_KEY"), ("serpapi", "SERPAPI_API_KEY"), ("openverse", "OPENVERSE_CLIENT_SECRET")],
)
def test_a_missing_or_bad_key_is_named_and_never_shown(name, variable, source, services, registered, monkeypatch):
    monkeypatch.delenv(variable)
    with pytest.raises(UsageError, match=variable):
        source(name).require_access()
    monkeypatch.setenv(variable, "wrong/key\n")
    with pytest.raises(SourceError, match=variable) as caught:
        source(name).search("kitchen", None)
    assert "wrong" not in str(caught.value)
    assert len(services.calls) == 1


def test_a_password_in_the_base_url_is_sent_but_never_shown(services):
    services.script.append(Answer({"error": "hunter2 is wrong"}, 401))
    with pytest.raises(SourceError) as caught:
        open_source(f"searxng={services.url.replace('//', '//me:hunter2@')}", SourceOptions()).search("a", None)
    assert services.calls[0].headers["Authorization"] == "Basic bWU6aHVudGVyMg=="
    assert "hunter2" not in str(caught.value)


def test_openverse_registered_reaches_the_depth_in_five_pages_and_renews_its_token(source, services, registered):
    services.total = 300
    opened = source("openverse")
    assert len(every_hit(opened)) == 240
    assert [call.path for call in services.calls] == ["/v1/auth_tokens/token/"] + ["/v1/images/"] * 5
    services.token = "renewed"
    assert opened.search("kitchen", None).hits


def test_openverse_goes_on_with_small_pages_while_unverified(source, services, registered):
    cursor = source("openverse").search("kitchen", None).cursor
    services.verified = False
    hits = source("openverse").search("kitchen", cursor).hits
    assert [hit.url for hit in hits] == [services.photo(n) for n in range(48, 60)]


def test_openverse_takes_wikimedia_thumbnails_for_large_originals(source, services):
    original = "https://upload.wikimedia.org/wikipedia/commons/4/4a/A%27s.jpg"
    sizes = [(4000, 3000), (1000, 800), (9000, 900)]
    services.script.append(Answer({"results": [{"url": original, "width": w, "height": h} for w, h in sizes]}))
    thumbnail = "https://thumb.wikimedia.org/wikipedia/commons/thumb/4/4a/A%27s.jpg/1280px-A%27s.jpg"
    assert [hit.url for hit in every_hit(source("openverse"))] == [thumbnail, original, original]


def test_serpapi_waits_out_the_hourly_limit_but_never_retries_an_empty_balance(source, services):
    services.answer = lambda call: Answer({"error": "Hourly throughput limit exceeded."}, 429)
    with pytest.raises(SourceParked) as caught:
        source("serpapi").search("kitchen", None)
    assert (caught.value.seconds, len(services.calls)) == (3600, 5)
    services.script.append(Answer({"error": "Your account has run out of searches."}, 429))
    with pytest.raises(SourceParked, match="no searches left"):
        source("serpapi").search("kitchen", None)
    assert len(services.calls) == 6


def test_searxng_is_never_sent_a_command(source, services):
    source("searxng").search("!!g :fr <3 wow! kitchen", None)
    assert services.calls[0].query["q"] == "g fr 3 wow! kitchen"


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (Answer(b"Forbidden", 403), "search.formats"),
        (Answer(b"", 429), "limiter"),
        (Answer({"results": [{"template": "default.html", "engines": ["wikipedia"]}]}), "no engine named"),
    ],
)
def test_searxng_says_what_to_change_on_the_server(answer, advice, source, services):
    services.script.append(answer)
    with pytest.raises(SourceError, match=advice):
        source("searxng-bing").search("kitchen", None)


def trickle(start):
    def send(handler):
        handler.wfile.write(start)
        while not threading.Event().wait(0.02):
            handler.wfile.write(b"x")

    return send


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"], ids=["header", "body"])
def test_a_reply_that_trickles_for_ever_meets_the_deadline(start, source, services):
    services.answer = lambda call: trickle(start)
    with pytest.raises(SourceError, match=r"no whole reply came within 0\.3 s"):
        source("flickr", timeout=0.3).search("kitchen", None)


def test_a_reply_that_inflates_hugely_is_refused(source, services):
    bomb = Answer(gzip.compress(b" " * 2 * MAX_REPLY_BYTES, 1), headers={"Content-Encoding": "gzip"})
    services.answer = lambda call: bomb
    with pytest.raises(SourceError, match="over 16 MiB"):
        source("openverse").search("kitchen", None)


def test_the_end_of_a_crawl_cuts_a_call_short(services):
    options = SourceOptions(timeout=3600)
    services.script.append(lambda handler: (options.stop.set(), trickle(b"HTTP/1.1 200 OK\r\n\r\n")(handler)))
    with pytest.raises(SourceError, match="crawl is ending"):
        open_source(f"openverse={services.url}", options).search("kitchen", None)


@pytest.mark.parametrize("engine", ["google", "bing"])
def test_google_and_bing_take_the_route_that_is_configured(engine, services, monkeypatch):
    assert open_source(engine, SourceOptions()).name == f"serpapi-{engine}"  # Opening makes no call.
    with pytest.raises(UsageError, match="which service"):
        open_source(f"{engine}={services.url}", SourceOptions())
    monkeypatch.delenv("SERPAPI_API_KEY")
    with pytest.raises(UsageError, match=r"has closed.*SERPAPI_API_KEY.*SEARXNG_URL"):
        open_source(engine, SourceOptions())
    monkeypatch.setenv("SEARXNG_URL", f"{services.url}/search")
    assert open_source(engine.title(), SourceOptions()).search("kitchen", None).hits
    assert services.calls[0].query["engines"] == f"{engine} images"
    assert KEYS["SERPAPI_API_KEY"] not in str(services.calls)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("brave", "terms forbid"),
        ("Unsplash", "guidelines"),
        ("google_cse", "closed"),
        ("flikr", "there are commons, flickr"),
        ("commons=", "NAME=BASE_URL"),
        ("https://wiki.example/w/api.php", "NAME=BASE_URL"),
        ("commons=wiki.example", "base URL"),
        ("commons=file:///wiki", "base URL"),
        ("flickr=http://host:port", "base URL"),
    ],
)
def test_a_source_that_cannot_work_is_explained(spec, message):
    with pytest.raises(UsageError, match=message):
        open_source(spec, SourceOptions())


def test_another_package_adds_a_source(tmp_path, monkeypatch):
    (tmp_path / "archive-1.dist-info").mkdir()
    (tmp_path / "archive-1.dist-info" / "METADATA").write_text("Name: archive\nVersion: 1\n")
    (tmp_path / "archive-1.dist-info" / "entry_points.txt").write_text(
        "[placesbuild.sources]\narchive = archive:make\n"
    )
    (tmp_path / "archive.py").write_text("def make(options):\n    return options.base_url\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert open_source("archive=http://archive.example/?a=b", SourceOptions()) == "http://archive.example/?a=b"
