"""What history says to expect of a strategy. A seat freezes this, and is held to it."""

import math
from dataclasses import dataclass

import numpy as np

from assay.factory.scoring import attribution, figures
from assay.sandbox import Account
from assay.sandbox.bars import DAY, Floats, Integers, iso


@dataclass(frozen=True)
class Expectation:
    """Deviations are of one bar's simple excess return. Turnovers are shares of equity."""

    start: str
    end: str
    exposure: float
    bars_per_year: float
    market_volatility: float
    cash_deviation: float
    matched_deviation: float
    sharpe: float
    worst_drawdown: float
    fills_per_year: float
    per_month: attribution.Parts
    busiest_day_turnover: float
    busiest_term_turnover: float
    # The Sharpe ratio of its excess over the matched benchmark in the holdout, if it passed one.
    holdout_sharpe: float | None


def over_matched(account: Account, exposure: float) -> Floats:
    return account.returns - exposure * account.market_returns


def expect(history: Account, holdout: Account | None, term_days: int) -> Expectation:
    bars, fills, shown = history.bars, history.fills, figures.figures(history)
    traded = np.abs(np.diff(fills.target, prepend=0.0))
    holdout_sharpe = None
    if holdout is not None:
        excess = over_matched(holdout, float(holdout.exposure.mean()))
        holdout_sharpe = figures.sharpe(excess, holdout.bars.per_year)
    return Expectation(
        start=iso(bars.time[0]),
        end=iso(bars.time[-1]),
        exposure=shown.exposure,
        bars_per_year=bars.per_year,
        market_volatility=float(history.market_returns.std()) * math.sqrt(bars.per_year),
        cash_deviation=float(history.returns.std()),
        matched_deviation=float(over_matched(history, shown.exposure).std()),
        sharpe=shown.sharpe,
        worst_drawdown=shown.max_drawdown,
        fills_per_year=len(fills) / bars.years,
        per_month=attribution.per_month(history, shown.exposure),
        busiest_day_turnover=_busiest(bars.time[fills.bar], traded, DAY),
        busiest_term_turnover=_busiest(bars.time[fills.bar], traded, term_days * DAY),
        holdout_sharpe=holdout_sharpe,
    )


def _busiest(time: Integers, traded: Floats, seconds: int) -> float:
    total = np.concatenate(([0.0], traded.cumsum()))
    return float((total[np.searchsorted(time, time + seconds)] - total[:-1]).max(initial=0.0))
