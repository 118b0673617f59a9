"""Move a home through time: one process, every seat, bar by bar in order."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np
from sqlalchemy import select

from assay.factory.home import Home, wall_clock
from assay.factory.markets import store
from assay.factory.markets.store import Market
from assay.factory.trading import champion, demotion, publishing, seats
from assay.factory.trading.desk import Desk
from assay.factory.trading.schedule import Chore
from assay.registry.ledger import Stage, lifecycle, queries
from assay.registry.ledger.tables import SeatRow, StrategyRow
from assay.sandbox.bars import WEEK

# Called with the clock's time and its goal, after anything is done and at least once a week.
Watcher = Callable[[int, int], None]


def run(home: Home, until: int | None, watcher: Watcher, chore: Chore | None = None) -> None:
    """Trade each bar that closes by then (by default, all), and never past the wall clock.

    A live home with a chore keeps running, and looks for new bars whenever the chore is due.
    """
    with home.alone("trader", "trading"):
        if until is not None and until < home.now():
            return
        _catch_up(home, until, watcher, chore)
        while chore and not home.is_replay and (now := wall_clock()) < (until or math.inf):
            time.sleep(min(chore.next_after(now), until or math.inf) - now)
            _catch_up(home, until, watcher, chore)


def _catch_up(home: Home, until: int | None, watcher: Watcher, chore: Chore | None) -> None:
    now = home.now()
    limit = min(wall_clock() if until is None else until, wall_clock()) if home.is_replay else now
    with home.ledger.read() as db:
        markets = {name: store.load(db, name, closed_by=limit) for name in store.names(db)}
    ends = [market.bars.end for market in markets.values() if len(market.bars)]
    goal = max([now, *ends]) if until is None else max(now, limit)

    unsold = _resume(home)
    desks: dict[str, Desk] = {}
    due = now if chore else math.inf
    with ExitStack() as open_desks:
        while True:
            seats.fill(home)
            _open_desks(home, markets, desks, open_desks)
            horizon = int(min(goal, due, now + WEEK if desks or unsold else goal))
            for desk in desks.values():
                desk.prepare(horizon)
            for moment in _moments(markets, now, horizon) if desks or unsold else ():
                for desk in desks.values():
                    if desk.act(moment):
                        unsold |= {desk.code_hash} if desk.stage == Stage.DEMOTED else set()
                        watcher(moment, goal)
                unsold -= _sell_out(home, markets, unsold, moment)
            with home.ledger.write() as db:
                home.move_clock(db, horizon)
                for desk in desks.values():
                    desk.save(db)
            champion.review(home)
            if chore and horizon in (due, goal):
                chore.do()
                due = chore.next_after(horizon)
            watcher(horizon, goal)
            if (now := horizon) == goal:
                seats.fill(home)
                return champion.review(home)


def _resume(home: Home) -> set[str]:
    """Finish on chain whatever an earlier process left. The result still holds its asset."""
    with home.ledger.read() as db:
        stages = db.execute(select(StrategyRow.code_hash, StrategyRow.stage).join(SeatRow)).all()
    unsold = set()
    for code_hash, stage in stages:
        if stage != Stage.DEMOTED:
            publishing.publish(home, code_hash)
        elif not demotion.wind_down(home, code_hash):
            unsold.add(code_hash)
    return unsold


def _open_desks(
    home: Home, markets: dict[str, Market], desks: dict[str, Desk], stack: ExitStack
) -> None:
    """Seats come and go during a run. One in a market made since waits for the next run."""
    for code_hash in [one for one, desk in desks.items() if desk.stage == Stage.DEMOTED]:
        desks.pop(code_hash).close()
    with home.ledger.read() as db:
        rows = queries.at_stages(db, *lifecycle.SEATED)
        new = [
            (row, db.get_one(SeatRow, row.code_hash)) for row in rows if row.code_hash not in desks
        ]
    for row, seat in new:
        if row.market in markets:
            desks[row.code_hash] = Desk(home, row, seat, markets[row.market])
            stack.callback(desks[row.code_hash].close)


def _moments(markets: dict[str, Market], now: int, horizon: int) -> list[int]:
    """Now, and each later time up to the horizon at which some bar closes."""
    closes = [np.array([now])]
    for bars in (market.bars for market in markets.values()):
        first, stop = (len(bars.closed_by(time)) for time in (now, horizon))
        closes.append(bars.time[first:stop] + bars.bar_seconds)
    return [int(moment) for moment in np.unique(np.concatenate(closes))]


def _sell_out(home: Home, markets: dict[str, Market], unsold: set[str], moment: int) -> set[str]:
    """Try again for each demoted vault whose market has a fresh bar. The result is sold."""
    sold = set()
    for code_hash in unsold:
        with home.ledger.read() as db:
            market = markets.get(db.get_one(StrategyRow, code_hash).market)
        if market is not None and market.bars.closed_by(moment).end == moment:
            with home.ledger.write() as db:
                home.move_clock(db, moment)
            sold |= {code_hash} if demotion.wind_down(home, code_hash) else set()
    return sold
