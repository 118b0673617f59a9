"""Follow the feeds and trade each bar as it closes, until told to stop."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass

from assay.factory import records
from assay.factory.home import Home
from assay.factory.markets import store
from assay.factory.markets.store import Market
from assay.factory.service import logs, webhook
from assay.factory.service.following import Follower
from assay.factory.service.notices import Notices, Tell
from assay.factory.trading import trace
from assay.factory.trading.schedule import Chore
from assay.factory.trading.trader import Trader, check_chain
from assay.registry.ledger import lifecycle, queries
from assay.sandbox.bars import iso

_log = logging.getLogger(__name__)
_LOOK_SECONDS, _IDLE_SECONDS, _PARTING_SECONDS = 0.2, 60, 6
_TRACE_SECONDS = 3_600


@dataclass(frozen=True)
class Audience:
    """`tell` gets each event, and `show` the causes of stalls after each round of work."""

    tell: Tell
    show: Callable[[dict[str, str]], None]


def run(
    home: Home, until: float, chore: Chore | None, audience: Audience, stop: threading.Event
) -> dict[str, str]:
    """There is always one round, after each feed has been asked once. Gives the last stalls."""
    url = webhook.address(home)
    with (
        home.alone("trader", "trading"),
        nullcontext(home.ledger.watch()) as check_ledger,
        logs.writing_to(home.folder / "logs"),
        _logging_the_end(),
        closing(Trader(home, stop)) as trader,
        closing(_Threads()) as threads,
    ):
        check_chain(home)
        notices = Notices(home, audience.tell)
        if url:
            threads.start(lambda: webhook.keep_posting(home, url, threads.ending))
        followers: dict[str, tuple[Follower, threading.Event]] = {}
        stalls: dict[str, str] = {}
        holes: dict[str, str] = {}
        trace_due = 0.0
        chore_due, wake_at, seen = 0 if chore else math.inf, 0.0, None
        while not stop.is_set():
            check_ledger()
            is_last = time.time() >= until
            if (state := _state(home)) != seen or time.time() >= wake_at:
                if _follow(home, followers, threads) and seen is None:
                    _await_first_polls(followers, until, stop)
                    state = _state(home)
                markets, seen = trader.catch_up(), state
                if time.time() >= trace_due and not trader.troubles.causes:
                    holes = _holes(home)
                    trace_due = time.time() + (_IDLE_SECONDS if holes else _TRACE_SECONDS)
                stalls = _stalls(home, markets) | holes | trader.troubles.causes
                notices.review(stalls)
                audience.show(stalls)
                if chore and time.time() >= chore_due and not stop.is_set():
                    chore.do()
                    chore_due = chore.next_after(int(time.time()))
                wake_at = min(_next_close(markets), chore_due, trader.troubles.retry_at)
            if is_last:
                break
            stop.wait(_LOOK_SECONDS)
        return stalls


class _Threads:
    """Daemons, so that a server that never answers cannot keep the process from ending."""

    def __init__(self) -> None:
        self.ending = threading.Event()
        self.stops = [self.ending]
        self._threads: list[threading.Thread] = []

    def start(self, work: Callable[[], None]) -> None:
        self._threads.append(threading.Thread(target=work, daemon=True))
        self._threads[-1].start()

    def close(self) -> None:
        for stop in self.stops:
            stop.set()
        deadline = time.monotonic() + _PARTING_SECONDS
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))


@contextmanager
def _logging_the_end() -> Iterator[None]:
    _log.info("started", extra={"fields": {"pid": os.getpid()}})
    try:
        yield
    except Exception as error:
        _log.error("failed", extra={"fields": {"text": str(error)}})
        raise
    _log.info("stopped")


def _state(home: Home) -> object:
    """Changes whenever there may be something to do, whichever process brought it."""
    with home.ledger.read() as db:
        markets = store.marks(db)
    return markets, records.last_event_id(home)


def _follow(
    home: Home, followers: dict[str, tuple[Follower, threading.Event]], threads: _Threads
) -> bool:
    """Start on each feed that is new, or has moved. Says whether there was one."""
    with home.ledger.read() as db:
        origins = store.origins(db)
        new = [
            store.load(db, name, closed_by=0)
            for name, origin in origins.items()
            if name not in followers or followers[name][0].origin != origin
        ]
    for market in new:
        if market.name in followers:
            followers[market.name][1].set()
        threads.stops.append(stop := threading.Event())
        followers[market.name] = (follower := Follower(home, market, stop)), stop
        threads.start(follower.keep_up)
    return bool(new)


def _await_first_polls(
    followers: dict[str, tuple[Follower, threading.Event]], until: float, stop: threading.Event
) -> None:
    """A single round waits for every feed. A service gives a slow one a few seconds only."""
    deadline = math.inf if time.time() >= until else time.time() + _PARTING_SECONDS
    while time.time() < deadline and not stop.is_set():
        if all(follower.has_tried.is_set() for follower, _ in followers.values()):
            return
        stop.wait(_LOOK_SECONDS / 4)


def _stalls(home: Home, markets: dict[str, Market]) -> dict[str, str]:
    """Among markets with a feed or a seat."""
    found, now = {}, home.now()
    with home.ledger.read() as db:
        seated = {row.market for row in queries.at_stages(db, *lifecycle.SEATED)}
        for name, market in markets.items():
            bars, is_watched = market.bars, market.origin or name in seated
            patience = max(2 * bars.bar_seconds, home.settings.service.stale_seconds)
            if hold := store.held(db, name):
                found[name] = f"{hold} Its vaults do not trade."
            elif is_watched and len(bars) and now - bars.end > patience:
                found[name] = f"No bar has come since {iso(bars.end)}. Its vaults do not trade."
    return found


def _holes(home: Home) -> dict[str, str]:
    found = {}
    for hole in trace.holes(home):
        _log.warning("trace", extra={"fields": {"code_hash": hole.code_hash, "text": hole.message}})
        if hole.code_hash:
            found[hole.code_hash] = f"{hole.message} Nothing is funded or renewed."
    return found


def _next_close(markets: dict[str, Market]) -> float:
    """A market may already hold bars that the clock still hides."""
    now = time.time()
    closes = (one.bars.end + one.bars.bar_seconds for one in markets.values() if len(one.bars))
    idle = min([_IDLE_SECONDS, *(one.bars.bar_seconds for one in markets.values())])
    return min([now + idle, *(close for close in closes if close > now)])
