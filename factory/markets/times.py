"""Read the times that people and price files write."""

import re
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd

from assay.factory.refusal import Refusal
from assay.sandbox.bars import DAY, Integers

_DAY_AND_MONTH = re.compile(r"^(\d{1,2})[./-](\d{1,2})[./-](\d{4})")
_YEAR_FIRST = re.compile(r"^(\d{4})[./](\d{1,2})[./](\d{1,2})")
_YEAR_2200 = 7_258_118_400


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


def column(cells: "pd.Series[str]") -> Integers:
    """Seconds since 1970 for a column of times. Its index holds the row numbers."""
    cells = cells.astype(str).str.strip()
    if re.fullmatch(r"\d{9,}(\.\d*)?([eE]\+?\d+)?", cells.iloc[0]):
        return _epochs(cells)
    if not _DAY_AND_MONTH.match(cells.iloc[0]):
        if _YEAR_FIRST.match(cells.iloc[0]):
            cells = cells.str.replace(_YEAR_FIRST, r"\1-\2-\3", regex=True)
        return _seconds(_parse(cells), cells)
    day_first, month_first = (
        _parse(cells.str.replace(_DAY_AND_MONTH, order, regex=True))
        for order in (r"\3-\2-\1", r"\3-\1-\2")
    )
    if day_first.notna().all() and month_first.notna().all() and not day_first.equals(month_first):
        raise Refusal(
            "ambiguous_dates",
            f"Dates such as {cells.iloc[0]!r:.40} could be day first or month first, and no row "
            "settles it. Save them year first, as 2024-03-01.",
        )
    return _seconds(max(day_first, month_first, key=lambda times: times.count()), cells)


def _parse(cells: "pd.Series[str]") -> "pd.Series[pd.Timestamp]":
    return pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")


def _seconds(times: "pd.Series[pd.Timestamp]", cells: "pd.Series[str]") -> Integers:
    _refuse_unreadable(times.isna(), cells)
    return np.array(times.dt.as_unit("s").astype("int64"), dtype=np.int64)


def _epochs(cells: "pd.Series[str]") -> Integers:
    """Each row's unit follows from its size: exchanges have changed units in mid-history."""
    numbers = pd.to_numeric(cells, errors="coerce").astype(float)
    for _ in ("milli", "micro", "nano"):
        numbers = numbers.where(numbers < _YEAR_2200, numbers / 1000)
    _refuse_unreadable(~numbers.between(0, _YEAR_2200), cells)
    return np.rint(numbers.to_numpy()).astype(np.int64)


def _refuse_unreadable(bad: "pd.Series[bool]", cells: "pd.Series[str]") -> None:
    if bad.any():
        row = bad.idxmax()
        raise Refusal(
            "bad_time",
            f"Row {row}: {cells[bad].iloc[0]!r:.40} cannot be read as a time. Write times as "
            "2024-03-01T12:00:00Z, or as seconds or milliseconds since 1970.",
        )
