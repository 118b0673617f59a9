"""Keep the judging process alive for as long as the server runs."""

import logging
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from assay.factory.home import Home
from assay.factory.refusal import Refusal
from assay.factory.submissions import queue

_PAUSE_SECONDS = 1.0
_COMMAND = (sys.executable, "-P", "-m", "assay.factory.submissions.judge_process")
_logger = logging.getLogger(__name__)


@contextmanager
def judge_running(home: Home) -> Iterator[Callable[[], None]]:
    """Gives a call that returns once the process is warm, and refuses if it could not start."""
    keeper = _Keeper(home)
    thread = threading.Thread(target=keeper.keep, daemon=True)
    thread.start()
    try:
        yield keeper.wait
    finally:
        keeper.stop()
        thread.join()
        if keeper.has_started:
            queue.put_back(home, blameless=True)


class _Keeper:
    def __init__(self, home: Home) -> None:
        self.has_started = False
        self._folder = home.folder.resolve()
        self._settled, self._stopping = threading.Event(), threading.Event()
        self._spawning = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def keep(self) -> None:
        try:
            while self._run_once() and not self._stopping.wait(_PAUSE_SECONDS):
                _logger.error("The judging process ended. Another is starting.")
        finally:
            self._settled.set()

    def wait(self) -> None:
        self._settled.wait()
        if not self.has_started:
            raise Refusal(
                "no_judge",
                "The process that judges submissions did not start, for the cause above. "
                "Try the jail with: assay doctor",
            )

    def stop(self) -> None:
        with self._spawning:
            self._stopping.set()
            if self._process is not None:
                self._process.kill()  # Every step of its work is safe to repeat.

    def _run_once(self) -> bool:
        """Whether to start another."""
        with self._spawning:
            if self._stopping.is_set():
                return False
            self._process = process = subprocess.Popen(
                [*_COMMAND, self._folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the server to handle.
            )
        with process:
            if process.stdout and process.stdout.readline():
                self.has_started = True
                self._settled.set()
            process.wait()
        return self.has_started
