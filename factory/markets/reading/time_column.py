"""Bring a file's times to UTC, under the one reading that suits every row."""

from collections.abc import Sequence
from datetime import tzinfo

import numpy as np
import pandas as pd

from assay.factory.markets.reading import time_cells
from assay.factory.markets.reading.hints import (
    DAY_FIRST,
    MONTH_FIRST,
    YEAR_FIRST,
    Hints,
)
from assay.factory.markets.reading.table import texts
from assay.factory.refusal import Refusal
from assay.sandbox.bars import DAY, Floats, Integers

_ORDERS = (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)


class TimeColumn:
    """A file's times, taken in parts. Any row may be the one that settles the order of a date."""

    def __init__(self, hints: Hints) -> None:
        self._hints, self._first = hints, ""
        # Under each order that no row has ruled out: the parts, as seconds on the file's own clock.
        self._readings: dict[str, list[Integers]] = {
            order: [] for order in ([hints.dates] if hints.dates else _ORDERS)
        }
        self._offsets: list[Integers] = []
        self.has_naive_clock = False

    def add(self, columns: Sequence["pd.Series[str]"]) -> None:
        """From a column, or from a date and a time of day. Their index holds the rows' numbers."""
        rows = columns[0].index
        if len(columns) == 1 and columns[0].dtype.kind == "M":
            cells, (local, offsets) = [""] * len(rows), time_cells.typed(columns[0])
            found = dict.fromkeys(self._readings, local)
        else:
            cells = texts(columns[0])
            if len(columns) > 1:  # A spreadsheet may give the date a midnight of its own.
                days = (cell.removesuffix(" 00:00:00") for cell in cells)
                cells = [*map(" ".join, zip(days, texts(columns[1]), strict=True))]
            self._first = self._first or cells[0]
            found, offsets = self._read(cells)
        whole = {order: local for order, local in found.items() if not np.isnan(local).any()}
        if not whole:
            at = max(int(np.isnan(local).argmax()) for local in found.values())
            raise self._unreadable(rows[at], cells[at])
        if self._hints.timezone is None and (named := offsets == time_cells.NAMED).any():
            raise Refusal(
                "ambiguous_zone",
                f"Row {rows[named.argmax()]}: {cells[named.argmax()]!r:.60} names its zone, and "
                "gives no offset. Add the zone as in --timezone America/New_York.",
            )
        rounded = {id(local): local.round().astype(np.int64) for local in whole.values()}
        self._readings = {
            order: [*self._readings[order], rounded[id(local)]] for order, local in whole.items()
        }
        self._offsets.append(offsets.astype(np.int32))

    def seconds(self, rows: Integers) -> Integers:
        """Since 1970, in UTC."""
        local, offsets = self._settled(), np.concatenate(self._offsets)
        naive = offsets >= time_cells.NAIVE
        self.has_naive_clock = bool((local[naive] % DAY).any())
        local -= np.where(naive, 0, offsets)
        if (zone := self._hints.zone()) is not None and naive.any():
            local[naive] = _from_zone(local[naive], zone, rows[naive])
        return local

    def _read(self, cells: list[str]) -> tuple[dict[str, Floats], Floats]:
        if time_cells.is_epoch(self._first):
            return dict.fromkeys(self._readings, time_cells.epochs(cells)), np.zeros(len(cells))
        if (quick := time_cells.iso(cells)) is not None:
            return dict.fromkeys(self._readings, quick[0]), quick[1]
        # Rows share their dates and their times of day, so each of those is read once.
        halves = map(time_cells.halves, cells)
        (day_codes, days), (clock_codes, clocks) = (
            pd.factorize(np.array(half, object)) for half in zip(*halves, strict=True)
        )
        clock, offsets = np.array([*map(time_cells.clock, clocks)])[clock_codes].T
        starts = {
            order: np.array([time_cells.day(one, order) for one in days])
            for order in self._readings
        }
        return {order: start[day_codes] + clock for order, start in starts.items()}, offsets

    def _settled(self) -> Integers:
        readings: dict[str, Integers] = {}
        for order in list(self._readings):
            local = np.concatenate(self._readings.pop(order))
            if not any(np.array_equal(local, other) for other in readings.values()):
                readings[order] = local
        # Any 24/03/01 could have its year first. The order of the rows speaks to that alone.
        ordered = {order for order, local in readings.items() if _is_ordered(local)}
        if YEAR_FIRST in readings and ordered:
            if YEAR_FIRST not in ordered:
                del readings[YEAR_FIRST]
            elif len(ordered) == 1:
                return readings[YEAR_FIRST]
        if len(readings) > 1:
            raise Refusal(
                "ambiguous_dates",
                f"Dates such as {self._first!r:.40} could be "
                f"{' or '.join(order.replace('-', ' ') for order in readings)}, and no row settles "
                f"it. Add {' or '.join(f'--{order}' for order in readings)}.",
            )
        return next(iter(readings.values()))

    def _unreadable(self, row: int, cell: str) -> Refusal:
        how = ""
        if time_cells.is_time(cell):
            how = f" with --{self._hints.dates}" if self._hints.dates else " like those above it"
        return Refusal(
            "bad_time",
            f"Row {row}: {cell!r:.40} cannot be read as a time{how}. Write times as "
            "2024-03-01T12:00:00Z, or as seconds or milliseconds since 1970.",
        )


def _is_ordered(local: Integers) -> bool:
    days = np.diff(local // DAY)
    return bool((days >= 0).all() or (days <= 0).all())


def _from_zone(local: Integers, zone: tzinfo, rows: Integers) -> Integers:
    """Of an hour that comes twice as the clocks go back, the earlier rows are the earlier hour."""
    times = pd.DatetimeIndex(local.astype("datetime64[s]"))
    is_summer = ~times.duplicated("first" if local[0] <= local[-1] else "last")
    placed = times.tz_localize(zone, ambiguous=is_summer, nonexistent="NaT")
    if placed.hasnans:
        at = int(placed.isna().argmax())
        raise Refusal(
            "bad_time",
            f"Row {rows[at]}: the clocks of {zone} skipped {times[at]}, so the file cannot be in "
            "that zone. Give a fixed offset, as in --timezone UTC+2.",
        )
    return placed.to_numpy("datetime64[s]").view(np.int64)
