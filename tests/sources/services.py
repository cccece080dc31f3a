"""A loopback server that acts out each search service, quirks included, over a list of numbered photographs."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support import encoded, picture

KEYS = {
    "FLICKR_API_KEY": "flickr+key/0123456789",
    "SERPAPI_API_KEY": "serpapi-key-0123456789",
    "OPENVERSE_CLIENT_ID": "openverse-id-0123456789",
    "OPENVERSE_CLIENT_SECRET": "openverse-secret-0123456789",
}
TOKEN = "openverse-token-0123456789"
# Photograph n has licence n % 3: as we spell it, then as Commons, Flickr and Openverse do.
LICENSES = [
    ("CC-BY-SA-4.0", "CC BY-SA 4.0", "12", ("by-sa", "4.0")),
    ("CC0-1.0", "CC0", "9", ("cc0", "1.0")),
    ("CC-BY-2.0", "CC BY 2.0", "4", ("by", "2.0")),
]


@dataclass
class Answer:
    body: object
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Call:
    path: str
    query: dict
    headers: object


class Services(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.total = 130
        self.first_photo = {}
        """By service and text, for those that should not share their photographs."""
        self.script = deque()
        """Answers, or functions of the handler, that take the place of the next calls; None lets one through."""
        self.calls = []
        self.quota = {}
        """Calls left, by path."""
        self.extensions = ["CirrusSearch", "WikibaseMediaInfo"]
        self.uploaded = lambda number: 1_200_000_000 + number * 40_000
        self.verified = True
        self.token = TOKEN
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""

    def photos(self, service, text):
        first = self.first_photo.get((service, text), 0)
        return [] if "nothing" in text else list(range(first, first + self.total))

    def photo(self, number):
        return f"{self.url}/photos/{number}.jpg"

    def answer(self, call):
        routes = {
            "/w/api.php": self.commons,
            "/services/rest/": self.flickr,
            "/v1/images/": self.openverse,
            "/v1/auth_tokens/token/": self.openverse_token,
            "/search.json": self.serpapi,
            "/search": self.searxng,
        }
        if call.path not in routes:
            return Answer(b"<html>Not found</html>", 404)
        if call.path in self.quota:
            self.quota[call.path] -= 1
            if self.quota[call.path] < 0:
                return SPENT[call.path]
        answer = routes[call.path](call.query, call.headers)
        return answer if isinstance(answer, Answer) else Answer(answer)

    def commons(self, query, headers):
        if not headers["User-Agent"].startswith("placesbuild/"):
            return Answer(b"Please set a user-agent", 403)
        offset, limit = int(query.get("gsroffset", 0)), int(query["gsrlimit"])
        if offset >= 10_000:
            return {"error": {"code": "cirrussearch-offset-too-large", "info": "Offset too large"}}
        photos = self.photos("commons", query["gsrsearch"].split()[-1])
        pages = [
            {"pageid": n + 1, "title": f"File:Photo {n}", "index": rank + 1, "imageinfo": [self.image_info(n)]}
            for rank, n in list(enumerate(photos))[offset : offset + limit]
        ]
        reply = {"batchcomplete": True}
        if pages:
            reply["query"] = {"pages": pages[::-1]}
        if query.get("meta") == "siteinfo":
            reply.setdefault("query", {})["extensions"] = [{"name": name} for name in self.extensions]
        if offset + limit < len(photos):
            reply["continue"] = {"gsroffset": offset + limit, "continue": "gsroffset||"}
        return reply

    def image_info(self, n):
        facts = {"Artist": f'<a href="//wiki/User:A">Author&#32;{n}</a>', "LicenseShortName": LICENSES[n % 3][1]}
        return {
            "url": f"{self.url}/originals/{n}.tif",
            "thumburl": self.photo(n),
            "descriptionurl": f"{self.url}/pages/{n}",
            "mime": "image/tiff",
            "extmetadata": {key: {"value": value} for key, value in facts.items()},
        }

    def flickr(self, query, headers):
        if query["api_key"] != KEYS["FLICKR_API_KEY"]:
            return {"stat": "fail", "code": 100, "message": f"Invalid API Key ({query['api_key']})"}
        if query.get("nojsoncallback") != "1":
            return Answer(b"jsonFlickrApi({})")
        first, last = int(query.get("min_upload_date", 0)), int(query.get("max_upload_date", 2**40))
        wanted = query.get("license", "12,9,4").split(",")
        photos = [
            n
            for n in self.photos("flickr", query["text"])
            if first <= self.uploaded(n) <= last and LICENSES[n % 3][2] in wanted
        ]
        size = min(int(query["per_page"]), 500)
        start = min((int(query["page"]) - 1) * size, 4000 - size)  # Later pages repeat.
        listed = [
            {
                "id": str(n),
                "owner": "1@N00",
                "title": f"Photo {n}",
                "ownername": f"Author {n}",
                "license": LICENSES[n % 3][2],
                "url_m": self.photo(n) if n % 2 else f"{self.url}/small/{n}.jpg",
                **({} if n % 2 else {"url_l": self.photo(n)}),
            }
            for n in photos[start : start + size]
        ]
        counts = {"pages": -(-len(photos) // size), "perpage": size, "total": str(len(photos))}
        return {"photos": counts | {"photo": listed}, "stat": "ok"}

    def openverse_token(self, form, headers):
        expected = {name: KEYS[f"OPENVERSE_{name.upper()}"] for name in ("client_id", "client_secret")}
        if form != expected | {"grant_type": "client_credentials"}:
            return Answer({"error": "invalid_client"}, 401)
        return {"access_token": self.token, "expires_in": 36000}

    def openverse(self, query, headers):
        if headers["Authorization"] not in (None, f"Bearer {self.token}"):
            return Answer({"detail": "Incorrect authentication credentials."}, 401)
        page, size = int(query["page"]), int(query["page_size"])
        if size > (50 if headers["Authorization"] and self.verified else 20):
            return Answer({"detail": {"page_size": ["page_size may not exceed 20 for anonymous requests"]}}, 401)
        if page * size > 240:
            return Answer({"detail": "pagination depth may not exceed 240"}, 401)
        wanted = query.get("license", "by-sa,cc0,by").split(",")
        photos = [n for n in self.photos("openverse", query["q"]) if LICENSES[n % 3][3][0] in wanted][:240]
        results = [
            {"url": self.photo(n), "title": f"Photo {n}", "creator": f"Author {n}", "width": None, "height": None}
            | {"foreign_landing_url": f"{self.url}/pages/{n}"}
            | dict(zip(("license", "license_version"), LICENSES[n % 3][3], strict=True))
            for n in photos[(page - 1) * size : page * size]
        ]
        return {"result_count": len(photos), "page_count": -(-len(photos) // size), "results": results}

    def serpapi(self, query, headers):
        if query["api_key"] != KEYS["SERPAPI_API_KEY"]:
            return Answer({"error": f"Invalid API key {query['api_key']}."}, 401)
        photos, is_google = self.photos("serpapi", query["q"]), query["engine"] == "google_images"
        # Bing takes `count` only as a hint.
        start, size = (100 * int(query["ijn"]), 100) if is_google else (int(query["first"]) - 1, 28)
        reply = {"search_metadata": {"status": "Success"}}
        if not photos[start:]:
            return reply | {"error": "Google hasn't returned any results for this query."}
        page, other = ("link", "source") if is_google else ("source", "link")
        reply["images_results"] = [
            {"original": self.photo(n), "title": f"Photo {n}", page: f"{self.url}/pages/{n}", other: "elsewhere"}
            for n in photos[start : start + size]
        ] + [{"original": "x-raw-image:///0123"}] * is_google
        return reply | ({"serpapi_pagination": {"next": "more"}} if photos[start + size :] else {})

    def searxng(self, query, headers):
        if query.get("format") != "json" or "categories" in query:
            return Answer(b"Forbidden", 403)
        photos, engines = self.photos("searxng", query["q"]), query["engines"].split(",")
        start = min(int(query["pageno"]) - 1, max(len(photos) - 1, 0) // 35) * 35  # The last page repeats.
        results = [
            {"template": "images.html", "engines": engines[:1], "title": f"Photo {n}", "img_src": self.photo(n)}
            | {"url": f"{self.url}/pages/{n}", "resolution": None}
            for n in photos[start : start + 35]
        ]
        inline = {"template": "images.html", "engines": engines[:1], "img_src": "data:image/png;base64,AAAA"}
        return {"results": results + [inline] * bool(results), "unresponsive_engines": [["artic", "timeout"]]}


SPENT = {
    "/w/api.php": Answer(b"Too many requests", 429, {"Retry-After": "1000"}),
    "/services/rest/": Answer(b"", 429),
    "/v1/images/": Answer(
        {"detail": "Request was throttled."}, 429, {"Retry-After": "20", "X-RateLimit-Available-anon_sustained": "0"}
    ),
    "/search.json": Answer({"error": "Your account has run out of searches."}, 429),
    "/search": Answer(
        {"results": [], "unresponsive_engines": [["google images", "CAPTCHA"], ["bing images", "CAPTCHA"]]}
    ),
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        url = urlsplit(self.path)
        if url.path.startswith("/photos/"):
            return self.send(Answer(encoded(picture(int(url.path[8:-4]))), headers={"Content-Type": "image/jpeg"}))
        if url.path == "/robots.txt":
            return self.send(Answer(b"", 404))
        return self.serve(Call(url.path, dict(parse_qsl(url.query, keep_blank_values=True)), self.headers))

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.serve(Call(self.path, dict(parse_qsl(form)), self.headers))

    def serve(self, call):
        self.server.calls.append(call)
        answer = (self.server.script.popleft() if self.server.script else None) or self.server.answer(call)
        return answer(self) if callable(answer) else self.send(answer)

    def send(self, answer):
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        self.send_response(answer.status)
        for name, value in {"Content-Length": len(body), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Clock:
    """Stands in for both the time and the stop event, so that waits are recorded and take no time."""

    def __init__(self):
        self.now = 0.0
        self.waits = []

    def monotonic(self):
        return self.now

    def wait(self, seconds):
        self.now += seconds
        self.waits += [seconds] if seconds else []
        return False

    def is_set(self):
        return False


def every_hit(source, text="kitchen"):
    hits, cursor = [], None
    for _ in range(1000):
        page = source.search(text, cursor)
        hits += page.hits
        assert not any(secret in (page.cursor or "") for secret in (*KEYS.values(), TOKEN))
        if (cursor := page.cursor) is None:
            return hits
    raise AssertionError("the pages never end")
