"""`measure-diversity --judge human`: people pick the most similar pair in each trial."""

import hashlib
import json
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from flask import Flask, Response, abort

from placesbuild.errors import PlacesbuildError, UsageError
from placesbuild.imaging.measurement import UnreadableImage
from placesbuild.imaging.resize import encode_jpeg
from placesbuild.learn.extractors import EvenView, named_extractors
from placesbuild.learn.features import embed
from placesbuild.reviewing.experiment import Experiment, check_folder
from placesbuild.reviewing.server import Id, Signed, body, jpeg, new_app, reply, serve_until
from placesbuild.reviewing.settings import DEFAULT_TRIALS
from placesbuild.study import human_trials
from placesbuild.study.diversity import prepare_trials
from placesbuild.study.gather import Gathered
from placesbuild.study.human_trials import HUMAN, HumanDiversity
from placesbuild.study.settings import DEFAULT_JUDGES, DEFAULT_PAIRS, Colour

_MOST_TRIALS = 1000
_SIDE = 224  # pixels


class _Pick(Signed):
    experiment: str
    trial: Id
    pick: Id | None


def judge_by_hand(
    datasets: Sequence[Path | str],
    *,
    out: Path | str,
    models: Sequence[str] = DEFAULT_JUDGES,
    pairs: int = DEFAULT_PAIRS,
    category_map: Path | str | None = None,
    per_category: int | None = None,
    colour: Colour = "auto",
    hash_only: bool = False,
    seed: int = 0,
    trials: int = DEFAULT_TRIALS,
    port: int | None = None,
    announce: Callable[[str], object] = print,
    done: threading.Event | None = None,
) -> HumanDiversity:
    """Serve the trials until someone presses Finish, Ctrl-C comes or `done` is set; `announce` is given the link.

    There are `trials` for each category and measure. `out` keeps them and the picks, and the same call goes on
    from there. The first model finds the nearest neighbours.
    """
    if not 1 <= trials <= _MOST_TRIALS:
        raise UsageError(f"--trials must be from 1 to {_MOST_TRIALS}, not {trials}.")
    out = Path(out)
    design: dict[str, object] = {"--pairs": pairs, "--trials": trials, "--seed": seed, "--colour": colour}
    check_folder(out, design)
    gathered, view = prepare_trials(datasets, models, pairs, category_map, per_category, colour, hash_only, seed)
    features = {name: embed(gathered.photos, one) for name, one in named_extractors(models, view).items()}
    design["images"] = [gathered.inputs[name].digest for name in gathered.datasets]
    experiment = Experiment(
        out, design, lambda: human_trials.plan_trials(gathered, next(iter(features.values())), pairs, trials, seed)
    )
    done = done or threading.Event()
    serve_until(done, _app(experiment, design, gathered, view, done), port, announce)

    picks, planned = experiment.picks(), experiment.trials
    if not (chosen := human_trials.by_trial(picks)):
        raise PlacesbuildError(f"No trial in {out} has been answered yet; the same command goes on with them.")
    judges, agreement = {HUMAN: human_trials.judge(planned, chosen, gathered.datasets)}, {}
    for name, vectors in features.items():
        own = human_trials.model_picks(planned, vectors)
        judges[name] = human_trials.judge(planned, {trial: [own[trial]] for trial in chosen}, gathered.datasets)
        agreement[name] = human_trials.agreement(planned, chosen, own)
    return HumanDiversity(
        judges=judges,
        agreement=agreement,
        pairs=pairs,
        seed=seed,
        trials=len(planned),
        answered=len(chosen),
        reviewers={reviewer: len(own) for reviewer, own in picks.items()},
        inputs=gathered.inputs,
        notes=gathered.notes,
    )


def _app(
    experiment: Experiment, design: dict[str, object], gathered: Gathered, view: EvenView, done: threading.Event
) -> Flask:
    """Nothing that it sends tells a pair's dataset: addresses are places on the page, and pictures are all alike."""
    app = new_app("trials.js")
    # A browser may hold unsent picks from another experiment on this port.
    name = hashlib.sha256(json.dumps([design, experiment.trials]).encode()).hexdigest()[:16]
    # Twice the models' detail is what the coarsest dataset holds.
    shown = EvenView(2 * view.detail, view.grey)

    @app.get("/image/<int:trial>/<int:pair>/<int(max=1):side>")
    def image(trial: int, pair: int, side: int) -> Response:
        try:
            data = gathered.photos[experiment.trials[trial].pairs[pair][1 + side]].ref.read()
            return jpeg(encode_jpeg(shown.pixels(data, _SIDE, 3), quality=90))
        except (IndexError, OSError, UnreadableImage):
            abort(404)

    @app.post("/api/trials")
    def trials() -> Response:
        return reply(
            {
                "experiment": name,
                "categories": [trial.category for trial in experiment.trials],
                "pairs": len(experiment.trials[0].pairs),
                "answered": list(experiment.picks().get(body(Signed).reviewer, ())),
            }
        )

    @app.post("/api/pick")
    def pick() -> Response:
        sent = body(_Pick)
        if sent.experiment != name:
            raise UsageError("That pick belongs to another experiment.")
        experiment.record(sent.reviewer, sent.trial, sent.pick)
        return reply(None)

    @app.post("/api/finish")
    def finish() -> Response:
        response = reply(None)
        response.call_on_close(done.set)
        return response

    return app
