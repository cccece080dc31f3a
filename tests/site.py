"""A real HTTP server on loopback that serves what a test tells it to."""

import json
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server.site
        self.route = unquote(urlsplit(self.path).path)
        with site.lock:
            site.requests.append((self.route, time.time(), self.headers))
        answer = site.routes.get(self.route, site.default)
        if isinstance(answer, list):
            answer = answer.pop(0) if len(answer) > 1 else answer[0]
        if callable(answer):
            answer(self)
        elif isinstance(answer, bytes):
            self.reply(200, answer)
        else:
            self.reply(*answer)

    def reply(self, status, body=b"", headers=()):
        self.begin(status, [("Content-Length", len(body)), *dict(headers).items()])
        self.wfile.write(body)

    def begin(self, status, headers):
        self.send_response(status)
        for name, values in headers:
            for value in values if isinstance(values, list) else [values]:
                self.send_header(name, value)
        self.end_headers()

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class Site:
    """Each route is bytes, (status, body, headers), a function of the request, or a list of those in turn."""

    def __init__(self, routes=(), address="127.0.0.1", tls=None):
        self.routes, self.default, self.requests = dict(routes), (404,), []
        self.lock, self.closing = threading.Lock(), threading.Event()
        self.server = _Server((address, 0), _Handler)
        self.server.site = self
        self.port = self.server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://{address}:{self.port}"
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True)
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def asked(self, route):
        return [moment for path, moment, _ in self.requests if path == route]

    def search_with(self, results):
        """Answer as Commons does, with the paths that `results(text)` gives."""

        def api(request):
            asked = {key: values[0] for key, values in parse_qs(urlsplit(request.path).query).items()}
            paths, start = results(asked["gsrsearch"]), int(asked.get("gsroffset", 0))
            end = start + int(asked["gsrlimit"])
            credit = {"LicenseShortName": {"value": "CC BY 4.0"}, "Artist": {"value": "=1+1 <b>studio</b>"}}
            pages = [
                {
                    "title": f"File:{path}",
                    "index": start + place,
                    "imageinfo": [{"url": self.url + path, "descriptionurl": self.url, "extmetadata": credit}],
                }
                for place, path in enumerate(paths[start:end])
            ]
            more = {"continue": {"gsroffset": end, "continue": "gsroffset||"}} if end < len(paths) else {}
            request.reply(200, json.dumps({"batchcomplete": True, "query": {"pages": pages}, **more}).encode())

        self.routes["/w/api.php"] = api
        return f"commons={self.url}/w/api.php"

    def close(self):
        self.closing.set()
        self.server.shutdown()
        self.server.server_close()
