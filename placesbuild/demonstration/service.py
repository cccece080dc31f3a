"""A stand-in for Wikimedia Commons on loopback, whose results have the faults of real ones."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from PIL import ImageOps

from placesbuild.demonstration.scenes import SCENES, WEATHERS, draw_scene
from placesbuild.imaging.resize import encode_jpeg

_SCENES_PER_QUERY = 10
_FAULTS = ("small", "resized", "mirrored", "broken", "gone")


def _results(query: str) -> list[str]:
    """Paths of the form /category/weather/number/kind.jpg."""
    weather, _, category = query.rpartition(" ")
    paths = [f"/{category}/{weather}/{number}/whole.jpg" for number in range(_SCENES_PER_QUERY)]
    turn = list(WEATHERS).index(weather) + list(SCENES).index(category)
    faults = [f"/{category}/{weather}/{n}/{_FAULTS[(turn + 2 * n) % len(_FAULTS)]}.jpg" for n in range(3)]
    return [*paths, *faults, f"/{category}//0/whole.jpg"]


def _file(path: str) -> bytes | None:
    _, category, weather, number, name = path.split("/")
    scene = draw_scene(category, weather, f"{category} {weather} {number}")
    edited = {
        "whole.jpg": scene,
        "small.jpg": scene.resize((160, 120)),
        "resized.jpg": scene.resize((288, 216)),
        "mirrored.jpg": ImageOps.mirror(scene.crop((16, 12, 304, 228))),
    }
    if name == "broken.jpg":
        return encode_jpeg(scene, 90)[:3000]
    return encode_jpeg(edited[name], 90) if name in edited else None


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        try:
            url = urlsplit(self.path)
            body = self._search(parse_qs(url.query)["gsrsearch"][0]) if url.path == "/w/api.php" else _file(url.path)
        except (KeyError, ValueError):
            body = None
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        self.wfile.write(body or b"")

    def _search(self, query: str) -> bytes:
        credit = {"LicenseShortName": {"value": "CC0"}, "Artist": {"value": "placesbuild demo"}}
        pages = [
            {
                "title": f"File:Synthetic {query} {rank}.jpg",
                "index": rank,
                "imageinfo": [{"url": f"http://{self.headers['Host']}{path}", "extmetadata": credit}],
            }
            for rank, path in enumerate(_results(query), 1)
        ]
        return json.dumps({"batchcomplete": True, "query": {"pages": pages}}).encode()

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def serving(port: int) -> Iterator[int]:
    """Yield the port; 0 asks for any that is free."""
    with ThreadingHTTPServer(("127.0.0.1", port), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
