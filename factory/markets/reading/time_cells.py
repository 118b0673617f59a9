"""The forms in which a cell may give a time. What cannot be read is NaN."""

import re
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd

from assay.factory.markets.reading.hints import DAY_FIRST, MONTH_FIRST, YEAR_FIRST, offset_seconds
from assay.factory.refusal import Refusal
from assay.sandbox.bars import DAY, Floats

_YEAR_2200 = 7_258_118_400
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_COMPACT = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_DATE = (
    rf"\d{{1,4}}[./-] ?\d\d?[./-] ?\d{{1,4}}\.?|{_COMPACT}(?=\D|$|\d{{4}}$|\d{{6}}$)"
    rf"|\d{{1,4}}(?:st|nd|rd|th|\.)?[ /-]?{_MONTH},?[ /-]?\d{{1,4}}"
    rf"|{_MONTH}[ /-]\d\d?(?:st|nd|rd|th)?,?[ /-]'?\d{{2,4}}"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_STAMP = re.compile(rf"'?{_WEEKDAY}({_DATE})(?:[T\s,_-]+|(?<=\d{{8}})|$)(.*)", re.I | re.S)
_CLOCK = re.compile(
    r"(?:at )?(?:(\d\d?)(?:[:.h](\d\d)(?:[:.](\d\d)([.,:]\d+)?)?)?|(\d\d|\d(?=\d{4}))(\d\d)(\d\d)?)"
    r"(?:[\s-]?([ap])\.?m\.?)?(?![\d:.])\s*(.*)|",
    re.IGNORECASE,
)
_ZONE_NAME = re.compile(r"[A-Z]{2,5}|[A-Za-z_]+/[A-Za-z_/-]+")
_EPOCH = re.compile(
    rf"(?!{_COMPACT}(?:\d{{4}}|\d{{6}})$)\d{{9,19}}(?:[.,]\d*)?|\d[.,]\d+[eE]\+?(?:0?9|1\d)"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-]\d\d:\d\d)?")
# What stands for a time's offset from UTC where it has none, or only a zone's name.
NAIVE, NAMED = 10**6, 10**6 + 1


def is_epoch(cell: str) -> bool:
    return bool(_EPOCH.fullmatch(cell))


def is_time(cell: str) -> bool:
    if is_epoch(cell):
        return True
    found = _STAMP.fullmatch(cell[:100])
    return bool(found and not np.isnan(clock(found[2])[0]))


def is_clock(cell: str) -> bool:
    return not np.isnan(clock(cell)[0])


def halves(cell: str) -> tuple[str, str]:
    """The date, and the time of day with any zone."""
    found = _STAMP.fullmatch(cell[:100])
    return (found[1], found[2]) if found else ("", "")


def typed(cells: "pd.Series[str]") -> tuple[Floats, Floats]:
    times = pd.DatetimeIndex(cells)
    seconds = times.round("s").as_unit("s").to_numpy("datetime64[s]").view(np.int64)
    offsets = np.full(len(times), 0.0 if times.tz else NAIVE)
    return np.where(times.isna(), np.nan, seconds), offsets


def iso(cells: list[str]) -> tuple[Floats, Floats] | None:
    """The quick way, where all are written alike: with no offset, or in UTC."""
    if not (first := _ISO.fullmatch(cells[0])) or (end := first[1] or "") not in (
        "",
        "Z",
        "+00:00",
    ):
        return None
    form = re.sub(r"\d", r"\\d", re.escape(cells[0].removesuffix(end))) + re.escape(end)
    if not re.fullmatch(f"(?:{form}\n)*+", "\n".join(cells) + "\n", re.ASCII):
        return None
    try:
        times = np.array([cell.removesuffix(end) for cell in cells], "datetime64[ms]")
    except ValueError:
        return None
    return times.view(np.int64) / 1000, np.full(len(cells), 0.0 if end else NAIVE)


def epochs(cells: list[str]) -> Floats:
    """Each row's unit follows from its size: exchanges have changed units in mid-history."""
    if len(cells) > 1 and all(re.fullmatch(r"\d[.,]\d{1,5}[eE]\+?1\d", cell) for cell in cells):
        raise Refusal(
            "bad_time",
            f"A spreadsheet has rounded the times, as in {cells[0]}, and their last digits are "
            "lost. Give the file as it was downloaded.",
        )
    written = pd.Series([cell.replace(",", ".") for cell in cells], dtype=object)
    seconds = pd.to_numeric(written, errors="coerce").to_numpy(float)
    for _ in ("milli", "micro", "nano"):
        seconds = np.where(seconds < _YEAR_2200, seconds, seconds / 1000)
    return np.where((seconds >= 10**7) & (seconds < _YEAR_2200), seconds, np.nan)


def day(text: str, order: str) -> float:
    """When it begins. The order counts only where the date itself leaves it open."""
    parts = re.findall(rf"\d+|{'|'.join(_MONTHS)}", text.lower())
    if len(parts) == 1:
        parts = [text[:4], text[4:6], text[6:]]
    if len(parts) != 3:
        return np.nan
    if len(parts[0]) == 4:
        order = YEAR_FIRST
    elif parts[0] in _MONTHS:
        order = MONTH_FIRST
    elif parts[1] in _MONTHS and (order != YEAR_FIRST or len(parts[2]) == 4):
        order = DAY_FIRST
    places = {DAY_FIRST: (2, 1, 0), MONTH_FIRST: (2, 0, 1), YEAR_FIRST: (0, 1, 2)}[order]
    year, month, day = (parts[place] for place in places)
    try:
        century = {4: 0, 2: 2000 if int(year) < 69 else 1900}[len(year)]
        number = _MONTHS.index(month) + 1 if month in _MONTHS else int(month)
        return (date(century + int(year), number, int(day)) - date(1970, 1, 1)).days * DAY
    except (KeyError, ValueError):
        return np.nan


@lru_cache(maxsize=2**17)
def clock(text: str) -> tuple[float, float]:
    """Seconds into the day, and the offset from UTC."""
    if not (found := _CLOCK.fullmatch(text.strip()[:100])):
        offset = offset_seconds(text)
        return (np.nan, 0) if offset is None else (0, offset)
    hour, minute, second = (int(found[n] or found[n + 4] or 0) for n in (1, 2, 3))
    half, zone = found[8], re.sub(r"\s*[(\[].*", "", found[9] or "")
    offset = offset_seconds(zone) if zone else NAIVE
    if offset is None and _ZONE_NAME.fullmatch(zone):
        offset = NAMED
    if offset is None or hour > (12 if half else 23) or max(minute, second) > 59:
        return np.nan, 0
    hour = hour % 12 + 12 * (half.lower() == "p") if half else hour
    return hour * 3600 + minute * 60 + second + float(f"0.{(found[4] or '.')[1:]}0"), offset
