"""A similarity experiment on disk: its trials, written once, and a log of the picks."""

import json
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from placesbuild.errors import PlacesbuildError, UsageError, refuse_newer
from placesbuild.files import write_text
from placesbuild.study.human_trials import Picks, Trial

TRIALS = "trials.json"
PICKS = "picks.jsonl"
FORMAT_VERSION = 1

log = logging.getLogger(__name__)


def check_folder(out: Path, design: Mapping[str, object]) -> list[Trial] | None:
    """The trials that `out` already holds. Raises if they were made with anything else than `design` names."""
    path = out / TRIALS
    if out.exists() and not out.is_dir():
        raise PlacesbuildError(f"{out} is a file; --out names a folder.")
    if not path.exists():
        if (out / PICKS).exists():
            raise PlacesbuildError(f"{out} holds {PICKS} without the {TRIALS} that it answers; name another folder.")
        return None
    try:
        saved = json.loads(path.read_bytes())
        refuse_newer(path, saved["format_version"], FORMAT_VERSION)
        changed = [name for name, value in design.items() if saved["design"][name] != value]
        trials = [Trial(measure, name, list(map(tuple, pairs))) for measure, name, pairs in saved["trials"]]
    except (ValueError, KeyError, TypeError):
        raise PlacesbuildError(f"{path} is not a placesbuild experiment; name another folder.") from None
    if changed:
        raise PlacesbuildError(
            f"The experiment in {out} was begun with other {' and '.join(changed)}; "
            "give the same to go on with it, or name another folder."
        )
    return trials


class Experiment:
    """Begun, or taken up where it was left. Safe to use from many threads."""

    def __init__(self, out: Path, design: Mapping[str, object], plan: Callable[[], list[Trial]]) -> None:
        saved = check_folder(out, design)
        self.trials = saved or plan()
        if not saved:
            write_text(
                out / TRIALS, json.dumps({"format_version": FORMAT_VERSION, "design": design, "trials": self.trials})
            )
        self._log, self._lock = out / PICKS, threading.Lock()
        self._picks: dict[str, dict[int, int]] = defaultdict(dict)
        lines = self._log.read_bytes().splitlines() if self._log.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    entry = json.loads(line)
                    self._check(entry["trial"], entry["pick"])
                    self._apply(entry["reviewer"], entry["trial"], entry["pick"])
            except (ValueError, KeyError, TypeError, UsageError):
                log.warning("Line %d of %s is damaged, so that trial will be asked again.", number, self._log)

    def record(self, reviewer: str, trial: int, pick: int | None) -> None:
        """None takes a pick back."""
        self._check(trial, pick)
        entry = json.dumps({"reviewer": reviewer, "trial": trial, "pick": pick})
        with self._lock, self._log.open("a+b") as stream:
            stream.seek(max(stream.tell() - 1, 0))
            # A crash may have left half a line.
            start = "" if stream.read(1) in (b"", b"\n") else "\n"
            stream.write(f"{start}{entry}\n".encode())
            stream.flush()
            os.fsync(stream.fileno())
            self._apply(reviewer, trial, pick)

    def picks(self) -> Picks:
        with self._lock:
            return {reviewer: dict(own) for reviewer, own in self._picks.items() if own}

    def _check(self, trial: int, pick: int | None) -> None:
        if trial not in range(len(self.trials)) or pick not in (None, *range(len(self.trials[trial].pairs))):
            raise UsageError("The experiment has no such trial or pair.")

    def _apply(self, reviewer: str, trial: int, pick: int | None) -> None:
        if pick is None:
            self._picks[reviewer].pop(trial, None)
        else:
            self._picks[reviewer][trial] = pick
