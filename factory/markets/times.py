"""Read the times that people and price files write."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from functools import partial

import numpy as np
import pandas as pd

from assay.factory.refusal import Refusal
from assay.sandbox.bars import DAY, Integers

_DAY_AND_MONTH = re.compile(r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4})")
_YEAR_FIRST = re.compile(r"^(\d{4})[./](\d{1,2})[./](\d{1,2})")
_YEAR_2200 = 7_258_118_400
# Gives seconds since 1970, and NaN for a cell that it cannot read.
_Reader = Callable[["pd.Series[str]"], "pd.Series[float]"]


def moment(value: str | date, *, end_of_day: bool = False) -> int:
    """Seconds since 1970 of an ISO 8601 date or time, in UTC unless it says otherwise."""
    text = value.strip() if isinstance(value, str) else value.isoformat()
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        raise Refusal(
            "bad_date",
            f"{text!r:.60} is not a date. Write it as 2024-03-01 or 2024-03-01T12:00:00Z.",
        ) from None
    seconds = int((parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp())
    return seconds + DAY - 1 if end_of_day and len(text) <= len("2024-03-01") else seconds


class TimeColumn:
    """A file's times, taken in parts. Its first cell shows their form, and may leave two open."""

    def __init__(self) -> None:
        self._first = ""
        self._readings: dict[_Reader, list[Integers]] = {}

    def add(self, cells: "pd.Series[str]") -> None:
        """The index of the cells holds their row numbers."""
        cells = cells.str.strip()
        if not self._readings:
            self._first = cells.iloc[0]
            self._readings = {reader: [] for reader in _readers_for(self._first)}
        attempts = {reader: reader(cells) for reader in self._readings}
        whole = {reader: found for reader, found in attempts.items() if found.notna().all()}
        if not whole:
            bad = cells[max(attempts.values(), key=lambda found: found.count()).isna()]
            raise Refusal(
                "bad_time",
                f"Row {bad.index[0]}: {bad.iloc[0]!r:.40} cannot be read as a time. Write times as "
                "2024-03-01T12:00:00Z, or as seconds or milliseconds since 1970.",
            )
        self._readings = {
            reader: [*self._readings[reader], np.array(found.round(), dtype=np.int64)]
            for reader, found in whole.items()
        }

    def seconds(self) -> Integers:
        """Since 1970."""
        one, *others = (np.concatenate(parts) for parts in self._readings.values())
        if any(not np.array_equal(one, other) for other in others):
            raise Refusal(
                "ambiguous_dates",
                f"Dates such as {self._first!r:.40} could be day first or month first, and no row "
                "settles it. Save them year first, as 2024-03-01.",
            )
        return one


def _readers_for(first: str) -> list[_Reader]:
    if re.fullmatch(r"\d{9,}(\.\d*)?([eE]\+?\d+)?", first):
        return [_epochs]
    if _DAY_AND_MONTH.match(first):
        return [partial(_reordered, _DAY_AND_MONTH, order) for order in (r"\3-\2-\1", r"\3-\1-\2")]
    return [partial(_reordered, _YEAR_FIRST, r"\1-\2-\3") if _YEAR_FIRST.match(first) else _iso]


def _iso(cells: "pd.Series[str]") -> "pd.Series[float]":
    times = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
    return times.dt.as_unit("s").astype("int64").astype(float).where(times.notna())


def _reordered(pattern: re.Pattern[str], order: str, cells: "pd.Series[str]") -> "pd.Series[float]":
    return _iso(cells.str.replace(pattern, order, regex=True))


def _epochs(cells: "pd.Series[str]") -> "pd.Series[float]":
    """Each row's unit follows from its size: exchanges have changed units in mid-history."""
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    for _ in ("milli", "micro", "nano"):
        numbers = numbers.where(numbers < _YEAR_2200, numbers / 1000)
    return numbers.where(numbers.between(0, _YEAR_2200))
