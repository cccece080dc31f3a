"""Serving an app to this machine's browsers, and to nothing else."""

import errno
import logging
import re
import secrets
import socket
import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from flask import Flask, Response, render_template, request
from pydantic import AfterValidator, BaseModel, Field, ValidationError
from waitress import create_server, wasyncore

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.files import to_json
from placesbuild.reviewing.settings import DEFAULT_PORT

if TYPE_CHECKING:
    from wsgiref.types import StartResponse, WSGIEnvironment

Body = TypeVar("Body", bound=BaseModel)

# Any port, since an SSH tunnel may bring another one.
_OUR_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_LARGEST_REQUEST = 2**20  # bytes
_LONGEST_NAME = 60
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _tidy_name(typed: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    if not 0 < len(name) <= _LONGEST_NAME:
        raise ValueError(f"a name has 1 to {_LONGEST_NAME} characters")
    return name


Id = Annotated[int, Field(ge=0, lt=2**53)]


class Signed(BaseModel):
    reviewer: Annotated[str, AfterValidator(_tidy_name)]


def new_app(script: str) -> Flask:
    """An app whose one page runs that file of `static/`."""
    app = Flask(__name__)
    app.add_url_rule("/", "page", lambda: render_template("page.html", script=script))

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.errorhandler(PlacesbuildError)
    def explain(error: PlacesbuildError) -> tuple[Response, int]:
        return reply({"error": str(error)}), 400 if isinstance(error, UsageError) else 500

    return app


def body(shape: type[Body]) -> Body:
    try:
        return shape.model_validate_json(request.get_data())
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"Bad request: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from None


def reply(result: object) -> Response:
    return Response(to_json(result), mimetype="application/json")


def jpeg(data: bytes) -> Response:
    # The address holds this run's token, so it never names another picture.
    return Response(data, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=86400, immutable"})


class _Guard:
    """Every address begins with the token, so pages use relative links and need no cookie."""

    def __init__(self, app: Flask) -> None:
        self._app = app
        self.token = secrets.token_urlsafe(18)

    def __call__(self, environ: "WSGIEnvironment", start: "StartResponse") -> Iterable[bytes]:
        host = environ.get("HTTP_HOST", "")
        token, slash, rest = environ["PATH_INFO"].removeprefix("/").partition("/")
        followed_link = environ.get("HTTP_SEC_FETCH_DEST") == "document" and environ["REQUEST_METHOD"] == "GET"
        if not (
            _OUR_HOST.fullmatch(host)
            and environ.get("HTTP_ORIGIN", f"http://{host}") == f"http://{host}"
            and (followed_link or environ.get("HTTP_SEC_FETCH_SITE", "none") in ("none", "same-origin"))
            and secrets.compare_digest(token.encode(), self.token.encode())
        ):
            refusal = "Open the whole link that placesbuild printed. It changes each time the command starts."
            return Response(refusal, 403, _HEADERS, "text/plain")(environ, start)
        if not slash:
            return Response(status=307, headers={"Location": f"/{self.token}/"})(environ, start)
        return self._app(environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": f"/{rest}"}, start)


@contextmanager
def serving(app: Flask, port: int | None = None) -> Iterator[str]:
    """Serve in the background and yield the link. With no port named, a busy default gives way to a free one."""
    guard, channels = _Guard(app), dict[int, Any]()
    # Waitress warns whenever requests queue, as a page of thumbnails always does.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    listener = _listen(port)
    server = create_server(guard, channels, sockets=[listener], threads=6, max_request_body_size=_LARGEST_REQUEST)
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/{guard.token}/"
    finally:
        server.task_dispatcher.shutdown()
        server.trigger.pull_trigger(lambda: wasyncore.close_all(channels))
        thread.join()


def serve_until(done: threading.Event, app: Flask, port: int | None, announce: Callable[[str], object]) -> None:
    """Ctrl-C is the other ordinary way to finish."""
    with serving(app, port) as link, suppress(KeyboardInterrupt):
        announce(link)
        # An endless wait would be deaf to Ctrl-C on Windows.
        while not done.wait(0.5):
            pass


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", DEFAULT_PORT if port is None else port))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        if port is None:
            return _listen(0)
        raise PlacesbuildError(f"Port {port} is in use; name another, or 0 for any that is free.") from None
