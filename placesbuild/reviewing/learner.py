"""Screening again in the background, so that the queue profits from each batch of answers."""

import json
import logging
import threading

from placesbuild.curate.screening.settings import ScreenSettings
from placesbuild.errors import PlacesbuildError
from placesbuild.workspace.catalogue import Workspace, open_workspace
from placesbuild.workspace.scores import SCREENED_WITH, record_scores

log = logging.getLogger(__name__)


class Learner:
    """Does nothing in a workspace that has not been screened. It holds the lock only to store a block of scores."""

    def __init__(self, workspace: Workspace, lock: threading.Lock) -> None:
        self._workspace, self._lock = workspace, lock
        options = workspace.setting(SCREENED_WITH)
        self.settings = ScreenSettings(**json.loads(options)) if options else None
        self._state = threading.Condition()
        self._due = self._stopped = self.busy = False

    def nudge(self) -> None:
        with self._state:
            self._due = True
            if self.settings and not self.busy:
                self.busy = True
                threading.Thread(target=self._run, args=(self.settings,), daemon=True).start()

    def wait(self, seconds: float | None = None) -> None:
        with self._state:
            self._state.wait_for(lambda: not self.busy, seconds)

    def stop(self) -> None:
        """Nothing is written after this returns."""
        with self._lock:
            self._stopped = True

    def _run(self, settings: ScreenSettings) -> None:
        try:
            self._due = False
            self._screen(settings)
        except (PlacesbuildError, OSError) as error:
            log.warning("Screening could not learn from the answers, which are safe: %s", error)
        finally:
            with self._state:
                self.busy = False
                if self._due and not self._stopped:
                    self.nudge()
                self._state.notify_all()

    def _screen(self, settings: ScreenSettings) -> None:
        # Imported here so that the app opens without waiting for SciPy.
        from placesbuild.curate.screening.scoring import Scoring

        with open_workspace(self._workspace.path) as reader:
            for block in Scoring(reader, settings).blocks():
                with self._lock:
                    if self._stopped:
                        return
                    record_scores(self._workspace, block)
