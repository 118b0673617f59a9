"""A home's markets. Bars are only ever appended to those that a score or a seat has pinned."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy import delete, func, select

from assay.factory.markets.feeds import Origin
from assay.factory.refusal import Refusal
from assay.registry.ledger import Transaction, queries
from assay.registry.ledger.tables import BarBlockRow, MarketRow, SeatRow, StrategyRow
from assay.sandbox import Bars, Costs
from assay.sandbox.bars import interval_name, iso
from assay.sandbox.catalogue import PRICE_FIELDS
from assay.sandbox.problems import suggestion

_BLOCK_BARS = 20_000
# A feed's bars come one by one. They join the last block for as long as that is small.
_TAIL_BARS = 1_000


@dataclass(frozen=True, eq=False)
class Market:
    name: str
    costs: Costs
    simulated: bool
    bars: Bars
    origin: Origin | None = None


def names(db: Transaction) -> list[str]:
    return list(db.scalars(select(MarketRow.name).order_by(MarketRow.name)))


def load(db: Transaction, name: str, *, closed_by: int | None) -> Market:
    """A market with the bars that have closed by then. Only the trader may look past the clock."""
    if (row := db.get(MarketRow, name)) is None:
        known = names(db)
        raise Refusal(
            "unknown_market",
            f"There is no market {name:.60}.{suggestion(name, known)} This home has: "
            f"{', '.join(known) or 'none'}. Add one with: assay data import FILE --market NAME",
        )
    query = select(BarBlockRow.bars).filter_by(market=name).order_by(BarBlockRow.first_time)
    bars = Bars.from_bytes(b"".join(db.scalars(query)), row.bar_seconds)
    return Market(
        name,
        Costs(row.fee_bps, row.slippage_bps, row.gas),
        row.simulation is not None,
        bars if closed_by is None else bars.closed_by(closed_by),
        Origin(**row.feed) if row.feed else None,
    )


def tail(db: Transaction, name: str) -> Bars:
    """Some of the latest bars, closed or not."""
    return Bars.from_bytes(_last_block(db, name).bars, db.get_one(MarketRow, name).bar_seconds)


def origins(db: Transaction) -> dict[str, Origin]:
    return {row.name: Origin(**row.feed) for row in db.scalars(select(MarketRow)) if row.feed}


def marks(db: Transaction) -> list[Any]:
    """Quick to get, and different once a market has new bars, another feed or another hold."""
    size = select(func.sum(func.length(BarBlockRow.bars))).filter_by(market=MarketRow.name)
    return [*db.execute(select(MarketRow.hold, MarketRow.feed, size.scalar_subquery()))]


def follow(db: Transaction, name: str, origin: Origin) -> None:
    db.get_one(MarketRow, name).feed = asdict(origin)


def held(db: Transaction, name: str) -> str | None:
    """Why the market's vaults may not trade just now."""
    return db.get_one(MarketRow, name).hold


def hold(db: Transaction, name: str, reason: str | None) -> None:
    db.get_one(MarketRow, name).hold = reason


def check_pin(market: Market, count: int, digest: str) -> None:
    if market.bars[:count].digest() != digest:
        raise Refusal(
            "bars_changed",
            f"The bars of {market.name} are no longer those on which it was judged: the ledger "
            "was changed from outside. Restore it from a backup.",
        )


def create(
    db: Transaction,
    name: str,
    bars: Bars,
    costs: Costs,
    simulation: dict[str, Any] | None = None,
    origin: Origin | None = None,
) -> None:
    if db.get(MarketRow, name) is not None:
        raise Refusal("market_exists", f"There is already a market {name}. Choose another name.")
    if len(bars) < 2 and origin is None:
        raise Refusal("no_bars", "A new market needs two closed bars, to show how long a bar is.")
    db.add(
        MarketRow(name=name, bar_seconds=bars.bar_seconds, simulation=simulation, **asdict(costs))
    )
    db.flush()
    _add_blocks(db, name, bars)


def check_fits(market: Market, bar_seconds: int, costs: dict[str, float]) -> None:
    """Whether real bars of this length, with these costs, can join the market."""
    name, elsewhere = market.name, _elsewhere(market.name)
    if market.simulated:
        raise Refusal("market_differs", f"{name} is SIMULATED, and takes no real bars. {elsewhere}")
    if replace(market.costs, **costs) != market.costs:
        was = ", ".join(f"{key} {value:g}" for key, value in asdict(market.costs).items())
        raise Refusal("market_differs", f"The costs of {name} are settled: {was}. {elsewhere}")
    if bar_seconds != market.bars.bar_seconds:
        raise Refusal(
            "market_differs",
            f"The bars of {name} last {interval_name(market.bars.bar_seconds)}, and these last "
            f"{interval_name(bar_seconds)}. {elsewhere}",
        )


def append_later(db: Transaction, name: str, bars: Bars) -> int:
    """Add those that open after the market's last bar, and say how many. Nothing is changed."""
    later = bars[bars.index_at(tail(db, name).end - bars.bar_seconds // 5) :]
    _append(db, name, later)
    return len(later)


def extend(db: Transaction, name: str, bars: Bars, costs: dict[str, float], now: int) -> int:
    """Merge real bars into a market, and say how many are new."""
    market = load(db, name, closed_by=None)
    old, elsewhere = market.bars, _elsewhere(name)
    # A few bars around a gap cannot show their length, but they can show that it is shorter.
    shows_length = len(bars) > (1 if bars.bar_seconds < old.bar_seconds else 3)
    check_fits(market, (bars if shows_length else old).bar_seconds, costs)

    changed = _differing(old, bars)
    if len(changed) and changed.time[0] < _pinned_until(db, name, old, now):
        what = "comes before its first" if changed.time[0] < old.time[0] else "differs from its own"
        raise Refusal(
            "bars_pinned",
            f"Strategies have been judged on the bars of {name}, so those cannot change, and the "
            f"bar at {iso(changed.time[0])} {what}. {elsewhere}",
        )
    if len(changed) and changed.time[0] <= old.time[-1]:
        both = Bars.from_bytes(changed.to_bytes() + old.to_bytes(), old.bar_seconds)
        db.execute(delete(BarBlockRow).filter_by(market=name))
        _add_blocks(db, name, both[np.unique(both.time, return_index=True)[1]])
    else:
        _append(db, name, changed)
    return len(changed)


def _elsewhere(name: str) -> str:
    return f"Give them a market of their own: assay data import FILE --market {name}-2"


def _differing(old: Bars, new: Bars) -> Bars:
    """Those of the new bars that the old ones do not hold just so."""
    nearest = old[np.minimum(np.searchsorted(old.time, new.time), len(old) - 1)]
    same = [getattr(nearest, name) == getattr(new, name) for name in ("time", *PRICE_FIELDS)]
    return new[np.flatnonzero(~np.all(same, axis=0))]


def _pinned_until(db: Transaction, name: str, bars: Bars, now: int) -> float:
    if (split := queries.latest_split(db, name)) is None:
        return -np.inf
    seats = select(SeatRow.code_hash).join(StrategyRow).where(StrategyRow.market == name)
    return split.sealed_end if db.scalar(seats.limit(1)) is None else bars.closed_by(now).end


def _last_block(db: Transaction, name: str) -> BarBlockRow:
    query = select(BarBlockRow).filter_by(market=name).order_by(BarBlockRow.first_time.desc())
    return db.scalars(query.limit(1)).one()


def _append(db: Transaction, name: str, bars: Bars) -> None:
    if 0 < len(bars) < _TAIL_BARS and len(tail(db, name)) < _TAIL_BARS:
        _last_block(db, name).bars += bars.to_bytes()
    else:
        _add_blocks(db, name, bars)


def _add_blocks(db: Transaction, name: str, bars: Bars) -> None:
    for first in range(0, len(bars), _BLOCK_BARS):
        block = bars[first : first + _BLOCK_BARS]
        db.add(BarBlockRow(market=name, first_time=int(block.time[0]), bars=block.to_bytes()))
