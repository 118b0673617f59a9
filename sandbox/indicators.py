"""Compute the columns that a strategy sees. No value depends on a later bar."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import talib

from assay.sandbox.bars import DAY, Bars, Floats
from assay.sandbox.catalogue import CLOCK_FIELDS, INPUTS, PRICE_FIELDS, SIGNATURES, Indicator

_SIMPLE = talib.MA_Type.SMA  # type: ignore[attr-defined]


def _lag(x: Floats, n: int) -> Floats:
    n = min(n, len(x))
    return np.concatenate((np.full(n, np.nan), x[: len(x) - n]))


def _roc(x: Floats, n: int) -> Floats:
    base = _lag(x, n)
    return np.where(base == 0, 0.0, x / base - 1)


def _zscore(x: Floats, n: int) -> Floats:
    deviation = talib.STDDEV(x, n)
    return np.where(deviation == 0, 0.0, (x - talib.SMA(x, n)) / deviation)


def _or_itself(function: Callable[[Floats, int], Floats]) -> Callable[[Floats, int], Floats]:
    return lambda x, n: x if n == 1 else function(x, n)


def _bbands(x: Floats, n: int, k: float) -> tuple[Floats, ...]:
    upper, middle, lower = talib.BBANDS(x, n, k, k, _SIMPLE)
    return middle, upper, lower


def _of_range(function: Callable[..., Floats]) -> Callable[[Bars, int], Floats]:
    return lambda bars, n: function(bars.high, bars.low, bars.close, n)


# Each takes its input (or the bars) and its arguments, and gives its parts in catalogue order.
_FORMULAS: dict[str, Callable[..., Any]] = {
    "sma": _or_itself(talib.SMA),
    "ema": _or_itself(talib.EMA),
    "wma": _or_itself(talib.WMA),
    "highest": _or_itself(talib.MAX),
    "lowest": _or_itself(talib.MIN),
    "rsi": talib.RSI,
    "std": talib.STDDEV,
    "zscore": _zscore,
    "roc": _roc,
    "lag": _lag,
    "slope": talib.LINEARREG_SLOPE,
    "macd": talib.MACD,
    "bbands": _bbands,
    "atr": _of_range(talib.ATR),
    "adx": _of_range(talib.ADX),
    "plus_di": _of_range(talib.PLUS_DI),
    "minus_di": _of_range(talib.MINUS_DI),
    "cci": _of_range(talib.CCI),
    "willr": _of_range(talib.WILLR),
    "mfi": lambda b, n: talib.MFI(b.high, b.low, b.close, b.volume, n),
    "obv": lambda b: talib.OBV(b.close, b.volume),
    "sar": lambda b, step, limit: talib.SAR(b.high, b.low, step, limit),
    "stoch": lambda b, n, k, d: talib.STOCH(b.high, b.low, b.close, n, k, _SIMPLE, d, _SIMPLE),
}


def field(bars: Bars, name: str) -> Any:
    """A field of the bars, or an input made from them."""
    if name in PRICE_FIELDS:
        return getattr(bars, name)
    if name == "hl2":
        return (bars.high + bars.low) / 2
    if name == "hlc3":
        return (bars.high + bars.low + bars.close) / 3
    minute, hour, weekday = CLOCK_FIELDS
    size, offset, cycle = {minute: (60, 0, 60), hour: (3600, 0, 24), weekday: (DAY, 3, 7)}[name]
    return (bars.time // size + offset) % cycle


def compute(bars: Bars, indicator: Indicator, earlier: Mapping[str, Floats]) -> Floats:
    """One value a bar, NaN until there is one. A ValueError says that `every` does not fit."""
    own = bars if indicator.every is None else bars.resample(indicator.every)
    given: Bars | Floats = own
    if indicator.of is not None:
        given = field(own, indicator.of) if indicator.of in INPUTS else earlier[indicator.of]
    with np.errstate(all="ignore"):
        values = _FORMULAS[indicator.name](given, *indicator.arguments)
    if indicator.part is not None:
        values = values[SIGNATURES[indicator.name].parts.index(indicator.part)]
    column: Floats = _lag(values, indicator.ago) if indicator.ago else values
    if own is bars:
        return column
    closes = bars.time + bars.bar_seconds
    # A bar that the next one cuts short (clocks changing, say) has not ended its longer bar.
    closes[:-1] = np.minimum(closes[:-1], bars.time[1:])
    ended = np.searchsorted(own.time + own.bar_seconds, closes, "right")
    return np.concatenate(([np.nan], column))[ended]


def first_value(column: Floats) -> int:
    """The first bar that has a value, or the column's length."""
    missing = np.isnan(column)
    return len(column) if missing.all() else int(missing.argmin())
