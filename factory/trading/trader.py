"""Move a home through time: one process, every seat, bar by bar in order."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import numpy as np
from sqlalchemy import select

from assay.factory.home import Home, wall_clock
from assay.factory.markets import store
from assay.factory.markets.store import Market
from assay.factory.trading import champion, demotion, publishing, seats
from assay.factory.trading.desk import Desk
from assay.factory.trading.schedule import Chore
from assay.registry import RegistryError
from assay.registry.ledger import Stage, lifecycle, queries
from assay.registry.ledger.tables import SeatRow, StrategyRow
from assay.sandbox.bars import WEEK

# Called with the clock's time and its goal, after anything is done and at least once a week.
Watcher = Callable[[int, int], None]
RETRY_SECONDS = 60


def replay(
    home: Home,
    until: int | None,
    watcher: Watcher,
    chore: Chore | None = None,
    stop: threading.Event | None = None,
) -> None:
    """Trade each bar that closes by then (by default, all), and never past the wall clock."""
    with home.alone("trader", "trading"):
        if until is None or until >= home.now():
            with closing(Trader(home, stop or threading.Event())) as trader:
                trader.replay(until, watcher, chore)


class Trader:
    """In a live home a seat's trouble is set aside for a while, and the others go on.

    A replay stops at it instead: its clock can wait, so no seat need miss a bar.
    """

    def __init__(self, home: Home, stop: threading.Event) -> None:
        self._home, self._stop = home, stop
        self._desks: dict[str, Desk] = {}
        self._markets: dict[str, Market] = {}
        self._unsold: set[str] = set()
        self._retries: dict[str, float] = {}
        self.troubles: dict[str, str] = {}
        with home.ledger.read() as db:
            self._unresumed = set(db.scalars(select(SeatRow.code_hash)))

    def close(self) -> None:
        while self._desks:
            self._desks.popitem()[1].close()

    @property
    def retry_at(self) -> float:
        return min(self._retries.values(), default=math.inf)

    def catch_up(self) -> dict[str, Market]:
        """In a live home: do what the bars that have closed by now call for. Gives the markets."""
        self._load(now := self._home.now())
        self._retries = {one: at for one, at in self._retries.items() if at > time.time()}
        self._advance(now, now, lambda _: None)
        self.troubles = {one: self.troubles[one] for one in self._retries}
        return self._markets

    def replay(self, until: int | None, watcher: Watcher, chore: Chore | None) -> None:
        home, now = self._home, self._home.now()
        limit = min(wall_clock() if until is None else until, wall_clock())
        self._load(limit)
        ends = [market.bars.end for market in self._markets.values() if len(market.bars)]
        goal = max([now, *ends]) if until is None else max(now, limit)
        due = now if chore else math.inf
        while not self._stop.is_set():
            now = self._advance(now, int(min(goal, due)), lambda moment: watcher(moment, goal))
            if chore and now in (due, goal):
                chore.do()
                due = chore.next_after(now)
            watcher(now, goal)
            if now == goal:
                seats.fill(home)
                champion.review(home)
                return

    def _load(self, limit: int) -> None:
        with self._home.ledger.read() as db:
            self._markets = {one: store.load(db, one, closed_by=limit) for one in store.names(db)}

    def _advance(self, now: int, goal: int, watch: Callable[[int], None]) -> int:
        """Towards the goal, by a week at most if there is anything to trade. Gives how far."""
        home = self._home
        self._resume()
        for code_hash in seats.reserve(home):
            if code_hash not in self._retries:
                with self._setting_aside(code_hash):
                    publishing.publish(home, code_hash)
        self._open_desks()
        is_busy = self._desks or self._unsold
        horizon = min(goal, now + WEEK) if is_busy else goal
        for desk in list(self._desks.values()):
            if self._stop.is_set():
                return now
            with self._setting_aside(desk.code_hash):
                desk.prepare(self._markets[desk.market], horizon)
        for moment in _moments(self._markets, now, horizon) if is_busy else ():
            for desk in list(self._desks.values()):
                if desk.is_called(moment):
                    with self._setting_aside(desk.code_hash):
                        desk.act(moment)
                    watch(moment)
                    if desk.stage == Stage.DEMOTED:
                        self._unsold.add(desk.code_hash)
            self._sell_out(moment)
        with home.ledger.write() as db:
            home.move_clock(db, horizon)
            for desk in self._desks.values():
                desk.save(db)
        champion.review(home)
        return horizon

    @contextmanager
    def _setting_aside(self, code_hash: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            is_the_ledgers = isinstance(error, RegistryError) and error.code.startswith("ledger")
            if self._home.is_replay or is_the_ledgers:
                raise
            if desk := self._desks.pop(code_hash, None):
                desk.close()
            self._unresumed.add(code_hash)
            self.troubles[code_hash] = str(error) or repr(error)
            self._retries[code_hash] = time.time() + RETRY_SECONDS

    def _resume(self) -> None:
        """Finish on chain whatever an earlier process left, or an earlier attempt."""
        for code_hash in sorted(self._unresumed - self._retries.keys()):
            self._unresumed.remove(code_hash)
            with self._home.ledger.read() as db:
                stage = db.get_one(StrategyRow, code_hash).stage
            with self._setting_aside(code_hash):
                if stage != Stage.DEMOTED:
                    publishing.publish(self._home, code_hash)
                elif not demotion.wind_down(self._home, code_hash):
                    self._unsold.add(code_hash)

    def _open_desks(self) -> None:
        """Seats come and go. One in a market that is not loaded yet waits until it is."""
        with self._home.ledger.read() as db:
            seated = {row.code_hash: row for row in queries.at_stages(db, *lifecycle.SEATED)}
            new = [
                (row, db.get_one(SeatRow, code_hash))
                for code_hash, row in seated.items()
                if code_hash not in self._desks and code_hash not in self._retries
            ]
        for code_hash in self._desks.keys() - seated.keys():
            self._desks.pop(code_hash).close()
            self._unsold.add(code_hash)
        for row, seat in new:
            if market := self._markets.get(row.market):
                with self._setting_aside(row.code_hash):
                    self._desks[row.code_hash] = Desk(self._home, row, seat, market)

    def _sell_out(self, moment: int) -> None:
        """Try again for each demoted vault whose market has a fresh bar."""
        home = self._home
        for code_hash in sorted(self._unsold):
            with home.ledger.read() as db:
                market = self._markets.get(db.get_one(StrategyRow, code_hash).market)
            if market is None or (home.is_replay and market.bars.closed_by(moment).end != moment):
                continue
            with home.ledger.write() as db:
                home.move_clock(db, moment)
            self._unsold.remove(code_hash)
            with self._setting_aside(code_hash):
                if not demotion.wind_down(home, code_hash):
                    self._unsold.add(code_hash)


def _moments(markets: dict[str, Market], now: int, horizon: int) -> list[int]:
    """Now, and each later time up to the horizon at which some bar closes."""
    closes = [np.array([now])]
    for bars in (market.bars for market in markets.values()):
        first, stop = (len(bars.closed_by(time)) for time in (now, horizon))
        closes.append(bars.time[first:stop] + bars.bar_seconds)
    return [int(moment) for moment in np.unique(np.concatenate(closes))]
