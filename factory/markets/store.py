"""A home's markets. Bars are only ever appended to those that a score or a seat has pinned."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy import delete, select

from assay.factory.refusal import Refusal
from assay.registry.ledger import Transaction, queries
from assay.registry.ledger.tables import BarBlockRow, MarketRow, SeatRow, StrategyRow
from assay.sandbox import Bars, Costs
from assay.sandbox.bars import interval_name, iso
from assay.sandbox.catalogue import PRICE_FIELDS
from assay.sandbox.problems import suggestion

_BLOCK_BARS = 20_000


@dataclass(frozen=True, eq=False)
class Market:
    name: str
    costs: Costs
    simulated: bool
    bars: Bars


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
    )


def check_pin(market: Market, count: int, digest: str) -> None:
    if market.bars[:count].digest() != digest:
        raise Refusal(
            "bars_changed",
            f"The bars of {market.name} are no longer those on which it was judged: the ledger "
            "was changed from outside. Restore it from a backup.",
        )


def create(
    db: Transaction, name: str, bars: Bars, costs: Costs, simulation: dict[str, Any] | None = None
) -> None:
    if db.get(MarketRow, name) is not None:
        raise Refusal("market_exists", f"There is already a market {name}. Choose another name.")
    if len(bars) < 2:
        raise Refusal("no_bars", "A new market needs two closed bars, to show how long a bar is.")
    db.add(
        MarketRow(name=name, bar_seconds=bars.bar_seconds, simulation=simulation, **asdict(costs))
    )
    db.flush()
    _append(db, name, bars)


def extend(db: Transaction, name: str, bars: Bars, costs: dict[str, float], now: int) -> int:
    """Merge real bars into a market, and say how many are new."""
    market = load(db, name, closed_by=None)
    old = market.bars
    elsewhere = f"Import the file as a new market: assay data import FILE --market {name}-2"
    if market.simulated:
        raise Refusal("market_differs", f"{name} is SIMULATED, and takes no imports. {elsewhere}")
    if replace(market.costs, **costs) != market.costs:
        was = ", ".join(f"{key} {value:g}" for key, value in asdict(market.costs).items())
        raise Refusal("market_differs", f"The costs of {name} are settled: {was}. {elsewhere}")
    # A few bars around a gap cannot show their length, but they can show that it is shorter.
    shorter = len(bars) > 1 and bars.bar_seconds < old.bar_seconds
    if shorter or (len(bars) > 3 and bars.bar_seconds > old.bar_seconds):
        raise Refusal(
            "market_differs",
            f"The bars of {name} last {interval_name(old.bar_seconds)}, and these last "
            f"{interval_name(bars.bar_seconds)}. {elsewhere}",
        )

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
        _append(db, name, both[np.unique(both.time, return_index=True)[1]])
    else:
        _append(db, name, changed)
    return len(changed)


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


def _append(db: Transaction, name: str, bars: Bars) -> None:
    for first in range(0, len(bars), _BLOCK_BARS):
        block = bars[first : first + _BLOCK_BARS]
        db.add(BarBlockRow(market=name, first_time=int(block.time[0]), bars=block.to_bytes()))
