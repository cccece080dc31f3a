import gzip
import hashlib
import os
import resource
import signal
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from email.utils import formatdate

import psutil
import pytest
from PIL import Image, ImageDraw

from placesbuild.collect import fetching
from placesbuild.collect.crawl import crawl
from placesbuild.collect.settings import CrawlSettings
from placesbuild.errors import PlacesbuildError
from placesbuild.web import addresses, manners
from placesbuild.workspace.listing import list_candidates
from tests.support import cli, command_line, encoded, listed, picture

GOOD = encoded(picture(0))


def photographs(count, start=1):
    return {f"/{number}.jpg": encoded(picture(number)) for number in range(start, start + count)}


@pytest.fixture
def fetch(tmp_path):
    """Crawl these URLs, and give each one's row by URL."""

    def run(*urls, **options):
        (tmp_path / "urls.txt").write_text("\n".join(urls), encoding="utf-8")
        with suppress(PlacesbuildError):
            crawl(
                tmp_path / "pool", CrawlSettings(urls=tmp_path / "urls.txt", **{"allow_private_hosts": True} | options)
            )
        assert not list((tmp_path / "pool" / "incoming").iterdir())
        return {row.origin: row for row in list_candidates(tmp_path / "pool")}

    return run


@pytest.fixture
def outcomes(serve, fetch):
    """Serve these routes, crawl them, and give (status, reason) by path."""

    def run(routes, **options):
        site = run.site = serve(routes)
        rows = fetch(*(site.url + path for path in routes if path != "/robots.txt"), **options)
        return {url.removeprefix(site.url): (row.status, row.reason) for url, row in rows.items()}

    return run


def never_answers(request):
    request.server.site.closing.wait(30)


def trickles(request):
    request.begin(200, [("Content-Length", 10**6)])
    while not request.server.site.closing.wait(0.05):
        request.wfile.write(b"x")


def test_stalled_bodies_fail_at_the_deadline_and_hold_nothing_up(outcomes):
    found = outcomes({"/never": never_answers, "/trickle": trickles, **photographs(10)}, timeout=1.5)
    assert found.pop("/never") == found.pop("/trickle") == ("failed", "timed out")
    assert set(found.values()) == {("kept", "")}
    assert outcomes.site.asked("/10.jpg")[0] < outcomes.site.asked("/never")[0] + 1.5


def test_a_host_that_has_stopped_answering_is_left_until_the_next_run(outcomes):
    found = outcomes({f"/{number}": never_answers for number in range(200)}, timeout=0.2, per_host=12)
    assert {reason for _, reason in found.values()} == {"timed out", "host not answering"}
    assert len(outcomes.site.requests) < 50


def test_endless_inflating_and_oversized_bodies_are_refused(outcomes, monkeypatch):
    def endless(request):
        request.begin(200, [("Connection", "close")])
        for _ in range(10_000):
            request.wfile.write(bytes(2**16))

    monkeypatch.setattr(fetching, "MAX_BYTES", 2**20)
    bomb = (200, gzip.compress(bytes(2**24)), {"Content-Encoding": "gzip"})
    zipped = (200, gzip.compress(GOOD), {"Content-Encoding": "gzip"})
    found = outcomes({"/endless": endless, "/bomb": bomb, "/large": bytes(2**21), "/zipped": zipped})
    assert found.pop("/zipped") == ("kept", "")
    assert set(found.values()) == {("rejected", "file too large")}


def test_what_is_no_whole_photograph_is_rejected_with_its_reason(outcomes):
    def cut_off(request):
        request.begin(200, [("Content-Length", len(GOOD)), ("Connection", "close")])
        request.wfile.write(GOOD[:5000])

    routes = {
        "/page.jpg": (b"<html>Not found</html>", "rejected", "not an image"),
        "/empty.jpg": (b"", "rejected", "empty file"),
        "/half.jpg": (GOOD[: len(GOOD) // 2], "rejected", "truncated image"),
        "/cut.jpg": (cut_off, "failed", "connection cut"),
        "/narrow.jpg": (encoded(picture(1, (199, 1000))), "rejected", "too small"),
        "/square.jpg": (encoded(picture(2, (200, 200))), "kept", ""),
        "/white.jpg": (encoded(Image.new("RGB", (300, 300), "white")), "rejected", "blank"),
        "/red.jpg": (encoded(Image.new("RGB", (300, 300), "red")), "rejected", "blank"),
        "/png.jpg": (encoded(picture(3), "PNG"), "kept", ""),
    }
    assert outcomes({path: case[0] for path, case in routes.items()}) == {
        path: case[1:] for path, case in routes.items()
    }


def test_placeholders_are_rejected_but_a_popular_photograph_is_not(outcomes):
    notice = Image.new("RGB", (500, 374), "#eee")
    ImageDraw.Draw(notice).text((90, 170), "This photo is unavailable", "black", font_size=28)
    found = outcomes(
        {f"/gone{number}.jpg": encoded(notice) for number in range(3)}
        | {f"/default{number}.jpg": encoded(picture(5)) for number in range(10)}
        | {f"/popular{number}.jpg": GOOD for number in range(4)}
        | {"/moved.jpg": (302, b"", {"Location": "/en-us/photo_unavailable.png"})}
    )
    popular = sorted(found.pop(f"/popular{number}.jpg") for number in range(4))
    assert popular == [("duplicate", "same bytes")] * 3 + [("kept", "")]
    assert set(found.values()) == {("rejected", "placeholder")}


@pytest.mark.parametrize("refusal", ["429 seconds", "503 date", "429 bare"])
def test_a_busy_host_pauses_and_is_tried_again_while_others_go_on(serve, fetch, monkeypatch, refusal):
    def refuse(request):
        wait = {"seconds": "1", "date": formatdate(time.time() + 2, usegmt=True), "bare": None}[refusal[4:]]
        request.reply(int(refusal[:3]), b"", {"Retry-After": wait} if wait else {})

    monkeypatch.setattr(manners, "FIRST_BACKOFF", 1.0)
    busy, other = serve({"/a.jpg": [refuse, GOOD], **photographs(1)}), serve(photographs(5, start=2))
    rows = fetch(f"{busy.url}/a.jpg", f"{busy.url}/1.jpg", *(other.url + path for path in other.routes), per_host=1)
    assert {row.status for row in rows.values()} == {"kept"}
    refused, again = busy.asked("/a.jpg")
    assert min(again, *busy.asked("/1.jpg")) >= refused + 1
    assert other.requests[-1][1] < again


def test_a_long_pause_is_postponed_and_outlasts_the_run(serve, fetch):
    site = serve({"/a.jpg": [(429, b"", {"Retry-After": "3600"}), GOOD]})
    for _ in range(2):
        assert fetch(f"{site.url}/a.jpg")[f"{site.url}/a.jpg"].status == "pending"
    assert len(site.requests) == 2  # robots.txt, and the one refusal


def test_passing_failures_are_tried_in_the_next_run_and_lasting_ones_when_asked(serve, fetch):
    firsts = {"/500": (500,), "/slow": never_answers, "/404": (404,), "/410": (410,)}
    site = serve({path: [first, encoded(picture(number))] for number, (path, first) in enumerate(firsts.items())})
    urls = [site.url + path for path in firsts]
    assert [row.reason for row in fetch(*urls, timeout=0.5).values()] == [
        "HTTP 500",
        "timed out",
        "HTTP 404",
        "HTTP 410",
    ]
    assert [row.status for row in fetch(*urls).values()] == ["kept", "kept", "failed", "failed"]
    assert [row.status for row in fetch(*urls, retry_failed=True).values()] == ["kept"] * 4
    assert len(site.asked("/500")) == 2


def test_a_host_that_cannot_be_found_is_tried_in_the_next_run(serve, fetch, monkeypatch):
    site = serve({"/a.jpg": GOOD})
    # libcurl itself refuses to look up an onion name, so no resolver is asked.
    url = "http://photos.onion/a.jpg"
    assert fetch(url)[url][2:4] == ("failed", "host not found")
    monkeypatch.setenv("http_proxy", site.url)
    assert fetch(url)[url].status == "kept"


def test_robots_txt_is_obeyed_by_longest_match_and_our_own_group(outcomes):
    rules = b"User-agent: *\nDisallow: /\n\nUser-agent: PlacesBuild\nDisallow: /private/\n"
    rules += b"Allow: /private/ok\nDisallow: /*.png$"
    routes = {"/private/a.jpg": GOOD, "/b.png": GOOD, "/private/ok.jpg": GOOD, "/1.jpg": encoded(picture(1))}
    found = outcomes({"/robots.txt": rules, "/via": (302, b"", {"Location": "/private/a.jpg"}), **routes})
    assert [path for path, outcome in found.items() if outcome == ("rejected", "robots.txt")] == ["/via", *routes][:3]
    assert not outcomes.site.asked("/private/a.jpg") and not outcomes.site.asked("/b.png")
    assert len(outcomes.site.asked("/robots.txt")) == 1


@pytest.mark.parametrize(
    ("robots", "outcome"),
    [
        ((403,), ("kept", "")),
        (b"<html>Welcome</html>", ("kept", "")),
        ((301, b"", {"Location": "/robots.txt"}), ("kept", "")),
        (b"User-agent: *\nDisallow: /a\n" + b"# filler\n" * 200_000, ("rejected", "robots.txt")),
        ((500,), ("failed", "HTTP 500 for robots.txt")),
    ],
    ids=["forbidden", "page", "loop", "huge", "broken"],
)
def test_odd_robots_files(outcomes, robots, outcome):
    assert outcomes({"/robots.txt": robots, "/a.jpg": GOOD}) == {"/a.jpg": outcome}


def test_crawl_delay_spaces_the_requests(outcomes):
    outcomes({"/robots.txt": b"User-agent: *\nCrawl-delay: 0.3", **photographs(4)})
    robots, *_, last = (moment for _, moment, _ in outcomes.site.requests)
    assert last - robots >= 0.9


def test_robots_tags(outcomes):
    tags = {
        "NoAI": "noai",
        "noai, max-image-preview: large": "noai",
        "max-image-preview: large, noimageindex": "noimageindex",
        "placesbuild: noindex": "noindex",
        "otherbot: noindex, noai": None,
        "unavailable_after: 25 Jun 2030 15:00:00 PST, noimageai": "noimageai",
        "nofollow|none": "none",
        "nofollow": None,
    }
    found = outcomes(
        {f"/{n}": (200, encoded(picture(n)), {"X-Robots-Tag": tag.split("|")}) for n, tag in enumerate(tags)}
    )
    assert list(found.values()) == [
        ("rejected", f"X-Robots-Tag: {why}") if why else ("kept", "") for why in tags.values()
    ]


def test_redirects_are_followed_but_not_in_a_loop_or_to_other_schemes(serve, fetch, tmp_path):
    (tmp_path / "secret.jpg").write_bytes(GOOD)
    moves = {"/loop": "/loop", "/file": f"file://{tmp_path}/secret.jpg", "/fine": "é 1.jpg".encode().decode("latin-1")}
    site = serve({path: (302, b"", {"Location": to}) for path, to in moves.items()} | {"/é 1.jpg": GOOD})
    others = [f"file://{tmp_path}/secret.jpg", "data:image/png;base64,AAAA", f"ftp://127.0.0.1:{site.port}/a.jpg"]
    reasons = [row.reason for row in fetch(*(site.url + path for path in moves), *others).values()]
    assert reasons == ["redirect loop", "not an http or https URL", "", *["not an http or https URL"] * 3]


def test_private_addresses_are_judged_where_the_connection_goes(serve, fetch, monkeypatch):
    inner = serve({"/a.jpg": GOOD}, address="127.0.0.2")
    outer = serve({"/via": (302, b"", {"Location": f"{inner.url}/a.jpg"}), **photographs(1)})
    disguised = [f"http://{host}:{outer.port}/1.jpg" for host in ("127.0.0.1", "photos.localhost", "2130706433")]
    assert {row.reason for row in fetch(*disguised, allow_private_hosts=False).values()} == {"private address"}
    assert not outer.requests

    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1")
    assert fetch(f"{outer.url}/via", allow_private_hosts=False)[f"{outer.url}/via"].reason == "private address"
    assert outer.asked("/via") and not inner.requests
    assert fetch(f"{outer.url}/via")[f"{outer.url}/via"].status == "kept"


def test_a_proxy_is_used_and_does_not_open_private_addresses(serve, fetch, monkeypatch):
    proxy = serve({"/a.jpg": GOOD})
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.3")
    rows = fetch("http://127.0.0.2/a.jpg", "http://127.0.0.3/a.jpg", allow_private_hosts=False)
    assert [row.reason for row in rows.values()] == ["private address", ""]
    assert {headers["Host"] for _, _, headers in proxy.requests} == {"127.0.0.3"}


@pytest.mark.parametrize(
    "address",
    [
        "10.1.2.3",
        "172.16.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "::1",
        "fe80::1",
        "fd00::1",
        "::ffff:10.0.0.1",
        "64:ff9b::a00:1",
        "2002:a00:1::",
    ],
)
def test_special_addresses_are_not_public(address):
    assert not addresses.is_public(address)
    assert all(map(addresses.is_public, ["11.0.0.1", "2600::1", "::ffff:11.0.0.1", "64:ff9b::b00:1"]))


def test_commas_spaces_accents_and_international_hosts(serve, fetch):
    paths = ["/a,b.jpg", "/a b.jpg", "/café.jpg", "/부엌.jpg", "/100%.jpg"]
    site = serve(
        {path: encoded(picture(number)) for number, path in enumerate(paths)} | {"/x y.jpg": encoded(picture(9))}
    )
    rows = fetch(*(site.url + path for path in paths), f"http://bücher.localhost:{site.port}/x%20y.jpg#top")
    assert [row.status for row in rows.values()] == ["kept"] * 6
    assert f"xn--bcher-kva.localhost:{site.port}" in {headers["Host"] for _, _, headers in site.requests}


def test_https_certificates_are_checked(serve, fetch, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    url = serve({"/a.jpg": GOOD}, tls=context).url + "/a.jpg"
    assert fetch(url)[url].reason == "bad certificate"
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert fetch(url)[url].status == "kept"


def test_a_host_gets_no_more_connections_than_allowed_and_an_honest_name(outcomes):
    at_once, peaks, lock = set(), [], threading.Lock()

    def slow(request):
        with lock:
            at_once.add(request.route)
            peaks.append(len(at_once))
        time.sleep(0.1)
        at_once.remove(request.route)
        request.reply(404)

    outcomes({f"/{number}": slow for number in range(15)}, per_host=3, contact="lab@example.org\r\nX-Evil: 1")
    assert max(peaks) == 3
    for _, _, headers in outcomes.site.requests:
        assert headers["User-Agent"].startswith("placesbuild/") and "(lab@example.org" in headers["User-Agent"]
        assert "X-Evil" not in headers


def test_wikimedia_hosts_share_two_connections_and_25_megabits():
    assert manners.budget_name("thumb.wikimedia.org") == manners.budget_name("upload.wikimedia.org")
    assert manners.budget_name("notwikimedia.org") == "notwikimedia.org"
    allowance = manners.Manners.of(manners.budget_name("upload.wikimedia.org"), per_host=64)
    for _ in range(10):
        allowance.answered(started=100.0, now=100.0, size=625_000)
    assert (allowance.policy.connections, allowance.ready_at) == (2, pytest.approx(102.0))


def test_bytes_are_stored_as_they_came_unless_the_size_is_capped(serve, fetch, tmp_path):
    large, larger = encoded(picture(1, (800, 600)), quality=95), encoded(picture(1, (1200, 900)), quality=40)
    site = serve({"/small": GOOD, "/large": large, "/larger": larger})
    rows = list(fetch(*(site.url + path for path in site.routes), store_size=256).values())
    assert (tmp_path / "pool" / rows[0].file).read_bytes() == GOOD
    assert [row.status for row in rows] == ["kept", "duplicate", "kept"]
    assert Image.open(tmp_path / "pool" / rows[2].file).size == (rows[2].width, rows[2].height) == (341, 256)


def test_a_lists_checksums_are_checked(serve, fetch):
    site, checksum = serve({"/same": GOOD, "/changed": encoded(picture(1))}), hashlib.sha256(GOOD).hexdigest()
    rows = fetch("url,sha256", f"{site.url}/same,{checksum}", f"{site.url}/changed,{checksum}")
    assert [row.reason for row in rows.values()] == ["", "checksum differs"]


class TestInterruptions:
    @pytest.fixture
    def held(self, serve, tmp_path):
        """A crawl whose last download is held until the test lets go."""
        release = threading.Event()
        site = serve({**photographs(30), "/last.jpg": lambda request: (release.wait(60), request.reply(200, GOOD))})
        (tmp_path / "urls.txt").write_text("\n".join(site.url + path for path in site.routes))
        arguments = ("crawl", tmp_path / "pool", "--urls", tmp_path / "urls.txt", "--allow-private-hosts")
        process = subprocess.Popen(command_line(*arguments), stderr=subprocess.PIPE, text=True, start_new_session=True)
        while not site.asked("/last.jpg") or sum(row.status == "kept" for row in list_candidates(arguments[1])) < 30:
            assert process.poll() is None
            time.sleep(0.05)
        yield process, arguments, release, site
        process.kill()

    def test_ctrl_c_exits_130_and_the_same_command_goes_on(self, held):
        process, arguments, release, site = held
        os.killpg(process.pid, signal.SIGINT)
        assert "Traceback" not in process.communicate()[1] and process.returncode == 130
        release.set()
        cli(*arguments)
        assert [row["status"] for row in listed(arguments[1])] == ["kept"] * 31
        assert len(site.asked("/1.jpg")) == 1

    def test_a_second_writer_is_told_and_a_reader_is_not_kept_out(self, held):
        _, arguments, _, _ = held
        assert "Another command is writing" in cli(*arguments, expect=1).stderr
        assert "30" in cli("status", arguments[1]).stdout

    def test_the_crawl_outlives_its_workers(self, held):
        process, arguments, release, _ = held
        workers = [child for child in psutil.Process(process.pid).children() if "popen_loky" in str(child.cmdline())]
        workers[0].kill()
        release.set()
        assert "Traceback" not in process.communicate()[1] and process.returncode == 0
        assert [row["status"] for row in listed(arguments[1])] == ["kept"] * 31

    def test_a_disk_that_takes_no_more_gets_a_message_and_loses_nothing(self, serve, tmp_path):
        site = serve({**photographs(20), "/big.bmp": encoded(picture(99, (900, 900)), "BMP")})
        (tmp_path / "urls.txt").write_text("\n".join(site.url + path for path in site.routes))
        arguments = ("crawl", tmp_path / "pool", "--urls", tmp_path / "urls.txt", "--allow-private-hosts")
        failed = cli(*arguments, expect=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20)))
        assert "File too large" in failed.stderr
        cli(*arguments)
        assert [row["status"] for row in listed(arguments[1])] == ["kept"] * 21
