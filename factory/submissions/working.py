"""Work off the queue, in threads that each drive a jailed child."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event

from assay.factory.home import Home
from assay.factory.submissions import judging, queue
from assay.factory.submissions.turns import Turns
from assay.factory.trading import seats

_LOOK_SECONDS = 0.1
_SEATING_SECONDS = 30.0
_logger = logging.getLogger(__name__)


def work(home: Home, stop: Event, started: Callable[[], None] = lambda: None) -> None:
    """Until `stop` is set. What an earlier process left running is taken up again."""
    workers = home.settings.server.workers
    with home.alone("judge", "judging submissions"), ThreadPoolExecutor(workers + 1) as threads:
        queue.put_back(home)
        started()
        threads.submit(_keep_seating, home, stop)
        try:
            _dispatch(home, Turns(workers), threads, stop)
        finally:
            stop.set()


def _dispatch(home: Home, turns: Turns, threads: ThreadPoolExecutor, stop: Event) -> None:
    running: dict[int, Future[None]] = {}
    ended = Event()
    while not stop.is_set():
        ended.clear()
        for number in [number for number, job in running.items() if job.done()]:
            running.pop(number).result()  # It raises only if the ledger cannot be written.
            turns.end(number, time.monotonic())
        with home.ledger.read() as db:
            heads = queue.heads(db) if turns.free else []
        chosen = turns.choose([one for one in heads if one.number not in running], time.monotonic())
        if chosen is None:
            ended.wait(_LOOK_SECONDS)
            continue
        row = queue.start(home, chosen.number)
        turns.begin(row, time.monotonic())
        running[row.number] = threads.submit(judging.judge, home, row)
        running[row.number].add_done_callback(lambda _: ended.set())


def _keep_seating(home: Home, stop: Event) -> None:
    """For those whose registration a failing chain or a kill has cut short."""
    while not stop.is_set():
        try:
            seats.fill(home)
        except Exception as error:
            _logger.warning("A seat still waits for its registration: %s", error)
        stop.wait(_SEATING_SECONDS)
