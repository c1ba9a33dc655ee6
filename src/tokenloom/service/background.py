"""The one loop in each worker that uses the database."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Mapping

from tokenloom.errors import TokenloomError
from tokenloom.service.refusal import without_message

_log = logging.getLogger("tokenloom")
_LAST_ROUND_SECONDS = 10


class Background:
    """Runs each job in turn, every `seconds` and once more when it stops."""

    def __init__(self, jobs: Mapping[str, Callable[[], None]], seconds: float) -> None:
        # The names of the jobs whose last run failed.
        self.failing: frozenset[str] = frozenset()
        self._jobs, self._seconds = jobs, seconds
        self._stopping = threading.Event()
        # A daemon, so that a database that never answers cannot keep the process alive.
        self._thread = threading.Thread(target=self._loop, name="background", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(_LAST_ROUND_SECONDS)

    def _loop(self) -> None:
        supervisor = multiprocessing.parent_process()
        while not self._stopping.wait(self._seconds):
            self._round()
            if supervisor and not supervisor.is_alive():
                supervisor = None
                os.kill(os.getpid(), signal.SIGTERM)
        self._round()

    def _round(self) -> None:
        failures: dict[str, str] = {}
        for name, job in self._jobs.items():
            try:
                job()
            except TokenloomError as error:
                failures[name] = str(error)
            except Exception as error:
                failures[name] = without_message(error)
        for message in {why for name, why in failures.items() if name not in self.failing}:
            _log.warning("Serving what is loaded. %s", message)
        if self.failing and not failures:
            _log.warning("In step with the registry again.")
        self.failing = frozenset(failures)
