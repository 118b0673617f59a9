"""Backtest a source on prices. This needs no home and records nothing."""

import math
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from assay import sandbox
from assay.factory import fitting
from assay.factory.markets import price_files, times
from assay.factory.markets.prices import from_frame
from assay.factory.markets.reading.hints import Hints
from assay.factory.refusal import Refusal
from assay.factory.scoring.figures import Figures, figures
from assay.factory.scoring.thresholds import Thresholds
from assay.factory.scoring.walk_forward import Fold, WalkForward, walk_forward
from assay.factory.source_files import read_source
from assay.sandbox import Account, Bars, Costs, Problem, Run, SourceError
from assay.sandbox.bars import Integers, iso
from assay.sandbox.fills import DEFAULT_CASH, FLOOR

_UTC_SECONDS = pd.DatetimeTZDtype("s", "UTC")

PriceInput = str | os.PathLike[str] | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Setting:
    """All that a backtest takes beside its source. Bars before `first` only warm it up."""

    bars: Bars
    first: int
    warnings: list[str]
    costs: Costs
    cash: float
    allow_short: bool
    thresholds: Thresholds


@dataclass(frozen=True, eq=False, kw_only=True)
class Backtest(Figures):
    """The figures are of the whole run. Those of the test folds alone are in `walk_forward`."""

    ok: ClassVar[bool] = True
    problems: ClassVar[tuple[Problem, ...]] = ()

    parameters: dict[str, int | float]
    bars: int
    final_equity: float
    source: str = field(repr=False)
    warnings: list[str] = field(repr=False)
    printed: str = field(repr=False)
    _run: Run = field(repr=False)
    _setting: Setting = field(repr=False)
    # A sweep keeps none: thousands of equity curves are large, and quick to work out again.
    _kept: Account | None = field(repr=False)
    _fit: fitting.Fit | None = field(repr=False, default=None)

    @property
    def code_hash(self) -> str:
        return self._run.strategy.code_hash

    @cached_property
    def equity(self) -> "pd.Series[float]":
        """Equity at each bar's close, indexed by the bar's opening time."""
        setting, marks = self._setting, self._account.equity
        waiting = np.full(self.bars - len(marks), float(setting.cash))
        index = _index(setting.bars.time[setting.first :])
        return pd.Series(np.concatenate((waiting, marks)), index, name="equity", copy=False)

    @cached_property
    def targets(self) -> "pd.Series[float]":
        """The target in force after each bar's close."""
        series = self._run.decisions.series()[self._setting.first :]
        return pd.Series(series, self.equity.index, name="target")

    @cached_property
    def fills(self) -> pd.DataFrame:
        """One row a fill: time, units (negative for a sale), price and fee."""
        fills, time = self._account.fills, self._account.bars.time
        columns = {"units": fills.units, "price": fills.price, "fee": fills.fee}
        return pd.DataFrame({"time": _index(time[fills.bar]), **columns})

    @cached_property
    def walk_forward(self) -> WalkForward:
        if self._fit is not None:
            return self._fit.walk
        setting, decisions = self._setting, self._run.decisions
        start = max(setting.first, decisions.first_bar + 1)
        return walk_forward(
            decisions,
            setting.bars,
            setting.costs,
            setting.thresholds,
            start=start,
            cash=setting.cash,
        )

    @property
    def folds(self) -> list[Fold]:
        return self.walk_forward.folds

    @property
    def fitted(self) -> sandbox.Strategy | None:
        """With `fit`, the source with the last fold's parameters baked in."""
        return None if self._fit is None else self._fit.last

    @cached_property
    def _account(self) -> Account:
        return self._kept or _trade(self._run, self._setting)


@dataclass(frozen=True)
class FailedBacktest:
    """A set of a sweep on which the source failed."""

    ok: ClassVar[bool] = False

    parameters: dict[str, Any]
    problems: tuple[Problem, ...]


def backtest(
    source: str | os.PathLike[str],
    prices: PriceInput,
    *,
    parameters: Mapping[str, float] | None = None,
    fit: bool = False,
    **options: Any,
) -> Backtest:
    """Run a source (its text, or a Path) in the sandbox, on a price file or a DataFrame.

    The options are cash, fee_bps, slippage_bps, gas, allow_short, start, end, interval and folds;
    and for a file, dates, decimal, timezone and columns.
    Raises SourceError if the source is refused or fails, and Refusal for any other bad input.
    """
    text, setting = _text(source), settle(prices, **options)
    result = on_setting(text, setting, parameters)
    if not fit:
        return result
    run = result._run
    fitted = fitting.fit(
        run.strategy,
        setting.bars,
        setting.costs,
        setting.thresholds,
        start=max(setting.first, run.decisions.first_bar + 1),
        fixed=parameters or {},
        cash=setting.cash,
        allow_short=setting.allow_short,
    )
    return replace(result, _fit=fitted)


def sweep(
    source: str | os.PathLike[str],
    prices: PriceInput,
    sets: Iterable[Mapping[str, float]],
    **options: Any,
) -> list[Backtest | FailedBacktest]:
    """A backtest for each set of parameters, in order. It takes the options of `backtest`."""
    text, setting, wanted = _text(source), settle(prices, **options), list(sets)

    def run_share(share: list[Mapping[str, float]]) -> list[Backtest | FailedBacktest]:
        runs = sandbox.run_sets(text, setting.bars, share, allow_short=setting.allow_short)
        return [
            FailedBacktest(dict(values), run.problems)
            if isinstance(run, SourceError)
            else _result(run, setting)
            for values, run in zip(share, runs, strict=True)
        ]

    size = max(1, math.ceil(len(wanted) / (os.cpu_count() or 1)))
    shares = [wanted[first : first + size] for first in range(0, len(wanted), size)]
    with ThreadPoolExecutor() as pool:
        return [result for share in pool.map(run_share, shares) for result in share]


def on_setting(
    source: str | os.PathLike[str], setting: Setting, parameters: Mapping[str, float] | None = None
) -> Backtest:
    run = sandbox.run(_text(source), setting.bars, parameters, allow_short=setting.allow_short)
    return _result(run, setting, keep_account=True)


def parts(result: Backtest) -> tuple[Run, Setting, Account]:
    """What a result was made from. Reports need it, and it is no part of the public surface."""
    return result._run, result._setting, result._account


def _text(source: str | os.PathLike[str]) -> str:
    return source if isinstance(source, str) else read_source(Path(source))


def settle(
    prices: PriceInput,
    *,
    cash: float = DEFAULT_CASH,
    fee_bps: float = Costs.fee_bps,
    slippage_bps: float = Costs.slippage_bps,
    gas: float = Costs.gas,
    allow_short: bool = False,
    start: str | date | None = None,
    end: str | date | None = None,
    interval: str | None = None,
    folds: int = Thresholds.folds,
    dates: str | None = None,
    decimal: str | None = None,
    timezone: str | None = None,
    columns: str | None = None,
) -> Setting:
    if not 0 < cash < 1e18:
        raise Refusal("bad_option", f"cash must be a positive number, not {cash}.")
    if not isinstance(folds, int | np.integer) or folds < 1:
        raise Refusal("bad_option", f"folds must be a whole number, 1 or more, not {folds}.")
    hints = Hints(dates, decimal, timezone, columns)
    if not isinstance(prices, pd.DataFrame):
        read = price_files.read(Path(prices), hints)
    elif hints == Hints():
        read = from_frame(prices)
    else:
        message = "dates, decimal, timezone and columns are for files. Change the DataFrame itself."
        raise Refusal("bad_option", message)
    try:
        costs = Costs(fee_bps, slippage_bps, gas)
        whole = read.bars if interval is None else read.bars.resample(interval)
    except ValueError as error:
        raise Refusal("bad_option", str(error)) from None
    first = 0 if start is None else whole.index_at(times.moment(start))
    stop = (
        len(whole) if end is None else whole.index_at(times.moment(end, end_of_day=True), "right")
    )
    if first >= stop:
        raise Refusal(
            "no_bars",
            f"No bar lies between those dates. The prices run from {iso(whole.time[0])} to "
            f"{iso(whole.time[-1])}: choose dates within them.",
        )
    thresholds = Thresholds(folds=folds)
    return Setting(whole[:stop], first, read.warnings, costs, cash, allow_short, thresholds)


def _trade(run: Run, setting: Setting) -> Account:
    start = max(setting.first, run.decisions.first_bar + 1)
    return sandbox.trade(run.decisions, setting.bars, setting.costs, cash=setting.cash, start=start)


def _result(run: Run, setting: Setting, *, keep_account: bool = False) -> Backtest:
    warnings = list(setting.warnings)
    if not setting.allow_short and (shorts := int((run.decisions.targets < 0).sum())):
        run = replace(run, decisions=run.decisions.long_only())
        warnings.append(
            f"The strategy asked to go short {shorts:,} times. A spot wallet cannot, so negative "
            "targets were counted as 0; --allow-short trades them."
        )
    account = _trade(run, setting)
    if account.ruined_at is not None:
        when = iso(account.bars.time[account.ruined_at])
        warnings.append(f"Equity fell to {FLOOR:.0%} of the start at {when} and was frozen there.")
    return Backtest(
        **vars(figures(account)),
        parameters=run.strategy.parameters,
        bars=len(setting.bars) - setting.first,
        final_equity=account.final_equity,
        source=run.strategy.source,
        warnings=warnings,
        printed=run.printed,
        _run=run,
        _setting=setting,
        _kept=account if keep_account else None,
    )


def _index(time: Integers) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(time, dtype=_UTC_SECONDS, name="time")
