"""The fill rule: a target chosen at one close is traded at the next open."""

import math
from dataclasses import dataclass, fields

import numpy as np

from assay.sandbox.bars import Bars, Floats, Integers
from assay.sandbox.decisions import Decisions

# Equity that falls to this share of the starting cash is frozen there.
FLOOR = 0.01
DEFAULT_CASH = 10_000.0


@dataclass(frozen=True)
class Costs:
    fee_bps: float = 5.0
    slippage_bps: float = 2.0
    gas: float = 0.01

    def __post_init__(self) -> None:
        for one in fields(self):
            value = getattr(self, one.name)
            limit = math.inf if one.name == "gas" else 2_000
            if not 0 <= value < limit:
                span = "0 or more" if one.name == "gas" else f"0 or more and under {limit:,}"
                raise ValueError(f"{one.name} must be a number that is {span}, not {value}.")


@dataclass(frozen=True, eq=False)
class Fills:
    """One entry a fill. `cost` is its fee, slippage and gas; `equity` is what they left."""

    bar: Integers
    target: Floats
    units: Floats
    price: Floats
    fee: Floats
    cost: Floats
    equity: Floats

    def __len__(self) -> int:
        return len(self.bar)


@dataclass(frozen=True, eq=False)
class Account:
    """Trading over `bars`, from `cash`. Each array has one entry for each of those bars."""

    bars: Bars
    cash: float
    fills: Fills
    equity: Floats
    exposure: Floats
    ruined_at: int | None

    @property
    def final_equity(self) -> float:
        return float(self.equity[-1]) if len(self.equity) else self.cash

    @property
    def returns(self) -> Floats:
        """Each bar's simple return, after costs."""
        return self.equity / np.concatenate(([self.cash], self.equity[:-1])) - 1

    @property
    def market_returns(self) -> Floats:
        """Each bar's simple return; the first runs from its open, where trading could begin."""
        return self.bars.close / np.concatenate((self.bars.open[:1], self.bars.close[:-1])) - 1


def trade(
    decisions: Decisions,
    bars: Bars,
    costs: Costs,
    *,
    cash: float = DEFAULT_CASH,
    start: int = 0,
    stop: int | None = None,
    slippage_times: float = 1.0,
) -> Account:
    """Follow decisions from bar `start`, where the target then in force is bought with `cash`."""
    stop = decisions.stop if stop is None else stop
    span = bars[start:stop]
    later = (decisions.bars >= start) & (decisions.bars < stop - 1)
    at, targets = decisions.bars[later] + 1 - start, decisions.targets[later]
    if len(span) and (inherited := decisions.target_at(start - 1)):
        at, targets = np.insert(at, 0, 0), np.insert(targets, 0, inherited)

    fee, slippage = costs.fee_bps / 1e4, costs.slippage_bps / 1e4 * slippage_times
    holdings, balances = _size(span.open[at], targets, cash, fee, slippage, costs.gas)
    filled = len(holdings) - 1
    broke_at = int(at[filled]) if filled < len(at) else len(span)
    lengths = np.diff(at[:filled], prepend=0, append=len(span))
    equity = np.repeat(balances, lengths) + np.repeat(holdings, lengths) * span.close
    exposure = np.repeat(np.concatenate(([0.0], targets[:filled])), lengths)

    low = np.flatnonzero(equity[:broke_at] <= FLOOR * cash)
    ruined_at = int(low[0]) if len(low) else broke_at
    equity[ruined_at:] = FLOOR * cash
    exposure[ruined_at + 1 :] = 0.0
    filled = min(filled, int(np.searchsorted(at, ruined_at, "right")))

    at, opens, units = at[:filled], span.open[at[:filled]], np.diff(holdings[: filled + 1])
    price = opens * (1 + np.sign(units) * slippage)
    fees = np.abs(units) * price * fee
    cost = fees + np.abs(units) * opens * slippage + costs.gas
    left = balances[1 : filled + 1] + holdings[1 : filled + 1] * opens
    fills = Fills(at, targets[:filled], units, price, fees, cost, left)
    return Account(
        span, cash, fills, equity, exposure, ruined_at if ruined_at < len(span) else None
    )


def _size(
    opens: Floats, targets: Floats, cash: float, fee: float, slippage: float, gas: float
) -> tuple[Floats, Floats]:
    """Units and cash held at the start and after each fill, until one cannot pay its gas."""
    buying, selling = slippage + fee * (1 + slippage), -(slippage + fee * (1 - slippage))
    units = 0.0
    holdings, balances = [units], [cash]
    for price, target in zip(opens.tolist(), targets.tolist(), strict=True):
        held = units * price
        equity = cash + held - gas
        if equity <= 0:
            break
        # Solve held + traded = target * (equity - rate * traded); rate has the sign of traded.
        gap = target * equity - held
        rate = buying if gap > 0 else selling
        equity -= rate * gap / (1 + target * rate)
        units, cash = target * equity / price, (1 - target) * equity
        holdings.append(units)
        balances.append(cash)
    return np.array(holdings), np.array(balances)
