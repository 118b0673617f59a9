"""Turn rows of prices into bars, saying what was odd about them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from assay.factory.refusal import Refusal
from assay.sandbox import Bars
from assay.sandbox.bars import DAY, Floats, Integers
from assay.sandbox.catalogue import PRICE_FIELDS

_OHLC = PRICE_FIELDS[:4]
# Wider than any market, and narrow enough that no product of prices overflows.
_LOWEST_PRICE, _HIGHEST_PRICE = 1e-18, 1e18


@dataclass(frozen=True)
class Prices:
    bars: Bars
    warnings: list[str]


def from_frame(frame: pd.DataFrame) -> Prices:
    """From a DataFrame indexed by time. Times without a zone are taken as UTC."""
    if not isinstance(frame.index, pd.DatetimeIndex) or frame.index.hasnans:
        raise Refusal(
            "bad_prices",
            "The DataFrame must be indexed by time, with none missing. "
            'Use frame.set_index(pd.to_datetime(frame["time"], utc=True)).',
        )
    ticks = int(np.timedelta64(1, "s") / np.timedelta64(1, frame.index.unit))
    time = frame.index.to_numpy(f"datetime64[{frame.index.unit}]").view(np.int64) // ticks
    return clean(time, price_columns(frame), np.arange(1, len(frame) + 1))


def price_columns(table: pd.DataFrame) -> dict[str, Floats]:
    """The price and volume columns, whatever their letter case. An empty cell is NaN."""
    names = [str(name).strip().lower() for name in table.columns]
    if missing := [name for name in _OHLC if name not in names]:
        raise Refusal(
            "bad_prices",
            f"There is no column {', '.join(missing)} among {', '.join(names)!r:.200}. The first "
            "row must name the columns time, open, high, low, close and, if there is one, volume. "
            "Remove any title above it.",
        )
    if twice := [name for name in PRICE_FIELDS if names.count(name) > 1 or f"{name}.1" in names]:
        raise Refusal("bad_prices", f"Two columns are called {twice[0]}. Remove one.")
    return {
        name: _numbers(table[table.columns[names.index(name)]], name)
        for name in PRICE_FIELDS
        if name in names
    }


def _numbers(cells: "pd.Series[float]", name: str) -> Floats:
    if cells.dtype.kind not in "fiu":
        numbers = pd.to_numeric(cells, errors="coerce")
        if (bad := numbers.isna() & cells.notna()).any():
            raise Refusal(
                "bad_prices",
                f"Row {bad.idxmax()}: {name} is {cells[bad].iloc[0]!r:.40}, which is not a plain "
                "number. Write it as 1234.5, with a decimal point and no other marks.",
            )
        cells = numbers
    return np.array(cells.to_numpy(float, na_value=np.nan), np.float64)


def clean(time: Integers, columns: dict[str, Floats], rows: Integers) -> Prices:
    """Sort the rows, drop empty and repeated ones, and refuse impossible prices."""
    warnings = []
    if "volume" not in columns:
        warnings.append("There is no volume column, so bar.volume is 0.")
    volume = columns["volume"] if "volume" in columns else np.zeros(len(time))
    opens, high, low, close = (columns[name] for name in _OHLC)
    steps = np.diff(time)
    bars = Bars(time, opens, high, low, close, volume, DAY)
    if _is_spotless(bars, steps):
        return Prices(replace(bars, bar_seconds=_usual_step(steps)), warnings)

    least = np.minimum(np.minimum(opens, close), np.minimum(high, low))
    most = np.maximum(np.maximum(opens, close), np.maximum(high, low))

    if (bad := (least < _LOWEST_PRICE) | (most > _HIGHEST_PRICE)).any():
        raise Refusal(
            "bad_prices",
            f"A price is zero, negative or beyond belief on {_rows(rows, bad)}. "
            "Correct or remove that.",
        )
    if (bad := (volume < 0) | np.isinf(volume)).any():
        raise Refusal(
            "bad_prices", f"The volume is negative or infinite on {_rows(rows, bad)}. Correct it."
        )
    if (empty := np.isnan(least)).any():
        warnings.append(f"A price is missing on {_rows(rows, empty)}: left out.")
    if (odd := (least < low) | (most > high)).any():
        warnings.append(f"The high and low do not enclose the bar on {_rows(rows, odd)}: kept.")
    if (unknown := np.isnan(volume) & ~empty).any():
        warnings.append(f"The volume is missing on {_rows(rows, unknown)}: taken as 0.")
        volume = np.nan_to_num(volume)
    if empty.all():
        raise Refusal("bad_prices", "No row has all four prices. Give at least one whole bar.")

    kept: slice | Integers = slice(None)
    if empty.any() or not (steps > 0).all():
        kept = np.flatnonzero(~empty)
        kept = kept[np.argsort(time[kept], kind="stable")]
        if (repeated := np.diff(time[kept], append=time.max() + 1) == 0).any():
            warnings.append(
                f"The time of {_rows(rows[kept], repeated)} comes again: the later row is used."
            )
            kept = kept[~repeated]
    bars = replace(bars, volume=volume, bar_seconds=_usual_step(np.diff(time[kept])))
    return Prices(bars[kept], warnings)


def _is_spotless(bars: Bars, steps: Integers) -> bool:
    """The usual case, in few passes. A NaN fails every comparison."""
    inside = (bars.low <= bars.open) & (bars.open <= bars.high)
    inside &= (bars.low <= bars.close) & (bars.close <= bars.high)
    return bool(
        len(steps)
        and inside.all()
        and _LOWEST_PRICE <= bars.low.min() <= bars.high.max() <= _HIGHEST_PRICE
        and 0 <= bars.volume.min() <= bars.volume.max() < np.inf
        and steps.min() > 0
    )


def _usual_step(steps: Integers) -> int:
    """The commonest distance between bars. A lone bar is taken to last a day."""
    if len(steps) == 0:
        return DAY
    if 2 * np.count_nonzero(steps == steps[0]) > len(steps):
        return int(steps[0])
    values, counts = np.unique(steps, return_counts=True)
    return int(values[counts.argmax()])


def _rows(rows: Integers, which: NDArray[np.bool_]) -> str:
    found = rows[which]
    more = f" and {len(found) - 5:,} more" if len(found) > 5 else ""
    return f"row{'s' * (len(found) > 1)} {', '.join(map(str, found[:5]))}{more}"
