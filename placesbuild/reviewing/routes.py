"""The review app's addresses."""

from flask import Flask, Response, abort
from pydantic import BaseModel

from placesbuild.imaging.measurement import UnreadableImage
from placesbuild.imaging.resize import encode_jpeg, shrink
from placesbuild.reviewing.dealing import Task
from placesbuild.reviewing.desk import Desk
from placesbuild.reviewing.overview import overview
from placesbuild.reviewing.server import Id, Signed, body, jpeg, new_app, reply
from placesbuild.workspace import answers, browsing
from placesbuild.workspace.reading import stored_images

_SIDES = {"small": 256, "large": 900}  # pixels, of the shorter side
_PAGE = 60
_QUERIES_OFFERED = 500


class _Deal(Signed):
    task: Task
    scope: tuple[Id, ...] = ()


class _Answers(BaseModel):
    batch: Id
    choices: list[tuple[Id, str | None]]


class _Browse(BaseModel):
    category: Id | None = None
    status: str | None = None
    reason: str | None = None
    query: Id | None = None
    group: Id | None = None
    origin: Id | None = None
    copies: bool = False
    after: tuple[Id, Id, Id] = (0, 0, 0)


class _Decide(Signed):
    image: Id
    category: Id
    keep: bool


class _Undecide(BaseModel):
    answer: Id


class _Part(Signed):
    image: Id
    other: Id
    apart: bool


def review_app(desk: Desk) -> Flask:
    app = new_app("review.js")

    @app.get(f"/image/<int(max={2**53}):image_id>/<any(small, large):size>")
    def image(image_id: int, size: str) -> Response:
        """Drawn afresh, so that no byte from the web reaches the browser."""
        with desk.reading() as workspace:
            found = stored_images(workspace, [image_id])
        try:
            return jpeg(encode_jpeg(shrink(found[image_id].ref.read(), _SIDES[size]), quality=85))
        except (KeyError, OSError, UnreadableImage):
            abort(404)

    @app.post("/api/overview")
    def front_page() -> Response:
        return reply(overview(desk, body(Signed).reviewer))

    @app.post("/api/deal")
    def deal() -> Response:
        asked = body(_Deal)
        return reply(desk.next_batch(asked.reviewer, asked.task, asked.scope))

    @app.post("/api/answers")
    def answer() -> Response:
        sent = body(_Answers)
        outcome = desk.answer(sent.batch, sent.choices)
        # A running score would show which images are the controls.
        return reply(outcome._asdict() if outcome.finished else None)

    @app.post("/api/browse")
    def browse() -> Response:
        asked = body(_Browse)
        with desk.reading() as workspace:
            chosen = browsing.Filter(**asked.model_dump(exclude={"after"}))
            entries = browsing.browse(workspace, chosen, asked.after, _PAGE)
        return reply({"entries": [entry._asdict() for entry in entries], "more": len(entries) == _PAGE})

    @app.post("/api/queries")
    def queries() -> Response:
        with desk.reading() as workspace:
            return reply(browsing.queries_of(workspace, body(_Browse).category, _QUERIES_OFFERED))

    @app.post("/api/decide")
    def decide() -> Response:
        sent = body(_Decide)
        with desk.writing() as workspace:
            return reply(answers.record_decision(workspace, sent.reviewer, sent.image, sent.category, sent.keep))

    @app.post("/api/undecide")
    def undecide() -> Response:
        with desk.writing() as workspace:
            answers.withdraw_decision(workspace, body(_Undecide).answer)
        return reply(None)

    @app.post("/api/part")
    def part() -> Response:
        sent = body(_Part)
        with desk.writing() as workspace:
            browsing.set_apart(workspace, sent.reviewer, sent.image, sent.other, sent.apart)
        return reply(None)

    return app
