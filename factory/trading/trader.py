"""Move a home through time: one process, every seat, bar by bar in order."""

import math
import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np
from sqlalchemy import select

from assay.factory.home import Home
from assay.factory.markets import store
from assay.factory.markets.store import Market
from assay.factory.trading import champion, demotion, publishing, seats
from assay.factory.trading.desk import Desk
from assay.factory.trading.schedule import Chore
from assay.factory.trading.troubles import CHAIN, PAPER, Troubles
from assay.registry import RegistryError
from assay.registry.ledger import Stage, lifecycle, queries
from assay.registry.ledger.tables import SeatRow, StrategyRow
from assay.sandbox.bars import WEEK

# Called with the clock's time and its goal, after anything is done and at least once a week.
Watcher = Callable[[int, int], None]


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
            check_chain(home)
            with closing(Trader(home, stop or threading.Event())) as trader:
                trader.replay(until, watcher, chore)


def check_chain(home: Home) -> None:
    """Refuse another chain. One that does not answer is no reason to stop the paper records."""
    try:
        home.registry()
    except RegistryError as error:
        if error.code != "rpc_failed":
            raise


class Trader:
    def __init__(self, home: Home, stop: threading.Event) -> None:
        self._home, self._stop = home, stop
        self._desks: dict[str, Desk] = {}
        self._markets: dict[str, Market] = {}
        self._unsold: set[str] = set()
        self.troubles = Troubles(stops=home.is_replay)
        with home.ledger.read() as db:
            self._unresumed = set(db.scalars(select(SeatRow.code_hash)))

    def close(self) -> None:
        while self._desks:
            self._desks.popitem()[1].close()

    def catch_up(self) -> dict[str, Market]:
        """In a live home: do what the bars that have closed by now call for. Gives the markets."""
        self._load(now := self._home.now())
        self.troubles.begin_round()
        self._advance(now, now, lambda _: None)
        return self._markets

    def replay(self, until: int | None, watcher: Watcher, chore: Chore | None) -> None:
        home, now = self._home, self._home.now()
        limit = home.reach(until)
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
        if home.is_replay:  # In a live home the paper records come first.
            self._register()
        self._open_desks()
        is_busy = self._desks or self._unsold or not home.is_replay
        horizon = min(goal, now + WEEK) if is_busy else goal
        for desk in list(self._desks.values()):
            if self._stop.is_set():
                return now
            self._on_paper(desk, partial(desk.prepare, self._markets[desk.market], horizon))
        for moment in _moments(self._markets, now, horizon) if is_busy else ():
            called = [desk for desk in self._desks.values() if desk.is_called(moment)]
            called = [desk for desk in called if self._on_paper(desk, partial(desk.judge, moment))]
            if not home.is_replay:
                self._save(horizon)
                self._register()
            for desk in called:
                self._resume()
                if desk.stage != Stage.DEMOTED:
                    self.troubles.attempt(desk.code_hash, CHAIN, desk.trade)
                    if desk.stage == Stage.DEMOTED:
                        self._unresumed.add(desk.code_hash)
                        self._resume()
                watch(moment)
            self._sell_out(moment)
        self._save(horizon)
        champion.review(home)
        return horizon

    def _save(self, moment: int) -> None:
        with self._home.ledger.write() as db:
            self._home.move_clock(db, moment)
            for desk in self._desks.values():
                desk.save(db)

    def _on_paper(self, desk: Desk, work: Callable[[], None]) -> bool:
        """A desk that fails is opened afresh. A new stage is to be published."""
        stage, is_done = desk.stage, self.troubles.attempt(desk.code_hash, PAPER, work)
        if not is_done:
            self._desks.pop(desk.code_hash).close()
        if desk.stage != stage or not is_done:
            self._unresumed.add(desk.code_hash)
        return is_done

    def _register(self) -> None:
        self._resume()
        for code_hash in seats.reserve(self._home):  # In the order in which they have waited.
            self.troubles.attempt(code_hash, CHAIN, partial(self._publish, code_hash))

    def _resume(self) -> None:
        """Bring the chain up to the ledger, for each seat where it may be behind."""
        for code_hash in sorted(self._unresumed):
            if self.troubles.attempt(code_hash, CHAIN, partial(self._publish, code_hash)):
                self._unresumed.remove(code_hash)

    def _publish(self, code_hash: str) -> None:
        with self._home.ledger.read() as db:
            stage = db.get_one(StrategyRow, code_hash).stage
        if stage != Stage.DEMOTED:
            publishing.publish(self._home, code_hash)
        elif demotion.wind_down(self._home, code_hash):
            self._unsold.discard(code_hash)
        else:
            self._unsold.add(code_hash)

    def _open_desks(self) -> None:
        """Seats come and go. One in a market that is not loaded yet waits until it is."""
        with self._home.ledger.read() as db:
            seated = {row.code_hash: row for row in queries.at_stages(db, *lifecycle.SEATED)}
            new = [
                (row, db.get_one(SeatRow, code_hash))
                for code_hash, row in seated.items()
                if code_hash not in self._desks
            ]
        for code_hash in self._desks.keys() - seated.keys():
            self._desks.pop(code_hash).close()
            self._unsold.add(code_hash)
        for row, seat in new:
            if market := self._markets.get(row.market):
                self.troubles.attempt(row.code_hash, PAPER, partial(self._open, row, seat, market))

    def _open(self, row: StrategyRow, seat: SeatRow, market: Market) -> None:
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
            self.troubles.attempt(code_hash, CHAIN, partial(self._publish, code_hash))


def _moments(markets: dict[str, Market], now: int, horizon: int) -> list[int]:
    """Now, and each later time up to the horizon at which some bar closes."""
    closes = [np.array([now])]
    for bars in (market.bars for market in markets.values()):
        first, stop = (len(bars.closed_by(time)) for time in (now, horizon))
        closes.append(bars.time[first:stop] + bars.bar_seconds)
    return [int(moment) for moment in np.unique(np.concatenate(closes))]
