"""Tell which column is which: by the person's word, by the header, or else by the values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from assay.factory.markets.reading import headerless, headers, time_cells
from assay.factory.markets.reading.headers import OHLC
from assay.factory.markets.reading.hints import Hints
from assay.factory.markets.reading.table import Table, mostly, texts
from assay.factory.refusal import Refusal
from assay.sandbox.catalogue import PRICE_FIELDS

_SYMBOL = ("symbol", "ticker", "pair", "instrument", "name")
_REMEDY = "Name the columns with --columns, as in --columns time=1,close=Last."


@dataclass(frozen=True)
class Columns:
    """Places count from 0. `time` has two if the date and the time of day stand apart."""

    time: list[int]
    prices: dict[str, int]
    notes: list[str]
    symbol: int | None = None
    is_inferred: bool = False


def of_frame(names: Sequence[str]) -> dict[str, int]:
    return _by_name(names, {}, [], "Rename the DataFrame's columns.")


def of_table(table: Table, hints: Hints) -> Columns:
    given, notes = _given(table, hints), list[str]()
    time = _time_columns(table, given)
    if table.names is not None or given.keys() >= set(OHLC):
        names = table.names or []
        symbol = next((at for at, name in enumerate(names) if headers.key(name) in _SYMBOL), None)
        return Columns(time, _by_name(names, given, notes, _REMEDY), notes, symbol)
    prices = headerless.prices(table.sample, time, hints.decimal) | {
        role: place for role, place in given.items() if role in PRICE_FIELDS
    }
    roles = dict.fromkeys(time, "time") | {place: role for role, place in prices.items()}
    order = ",".join(roles.get(place, "-") for place in range(max(roles) + 1))
    note = f"No header names the columns. By their values they are {order}; --columns changes that."
    return Columns(time, prices, [note], is_inferred=True)


def _by_name(
    names: Sequence[str], given: dict[str, int], notes: list[str], remedy: str
) -> dict[str, int]:
    found = {
        role: [given[role]] if role in given else headers.best(names, role, [*given.values()])
        for role in PRICE_FIELDS
    }
    for role, places in found.items():
        if len(places) > 1 and role in OHLC:
            both = " and ".join(f"{at + 1} ({names[at]!r:.40})" for at in places[:2])
            raise Refusal("ambiguous_columns", f"Columns {both} could each be the {role}. {remedy}")
    if missing := [role for role in OHLC if not found[role]]:
        raise Refusal(
            "bad_prices",
            f"There is no column {', '.join(missing)} among {', '.join(names)!r:.200}. {remedy}",
        )
    if len(found["volume"]) > 1:
        notes.append(f"The volume is the first of several: {names[found['volume'][0]]!r:.40}.")
    if "close" not in given and "adj" in headers.key(names[found["close"][0]]):
        notes.append("The only close is an adjusted one, which the other prices may not be.")
    return {role: places[0] for role, places in found.items() if places}


def _given(table: Table, hints: Hints) -> dict[str, int]:
    names, width = table.names or [], table.sample.shape[1]
    places = {str(at + 1): at for at in range(width)}
    places = {
        headers.key(name): at for at, name in reversed([*enumerate(names)]) if headers.key(name)
    } | places
    given = {}
    for role, name in headers.given_for_roles(hints).items():
        if headers.key(name) not in places:
            known = f", named {', '.join(names)!r:.200}" if names else ""
            message = f"--columns: there is no column {name!r:.40}. The file has {width}{known}."
            raise Refusal("bad_option", message)
        given[role] = places[headers.key(name)]
    return given


def _time_columns(table: Table, given: dict[str, int]) -> list[int]:
    names, sample = table.names or [], table.sample
    taken = [place for role, place in given.items() if role in PRICE_FIELDS]

    def holds_times(place: int) -> bool:
        return mostly(sample[place], time_cells.is_time)

    def holds_clocks(place: int) -> bool:
        return not holds_times(place) and mostly(sample[place], time_cells.is_clock)

    if own := [given[role] for role in ("date", "time") if role in given]:
        if len(own) == 2 or not names:
            return own
        if holds_clocks(own[0]):
            return headers.best(names, "date", own)[:1] + own
        return own + [*filter(holds_clocks, headers.best(names, "time", own))][:1]
    time, date = headers.best(names, "time", taken)[:1], headers.best(names, "date", taken)[:1]
    if time and date and time != date and not holds_times(time[0]):
        return date + time
    named = [place for role in PRICE_FIELDS for place in headers.best(names, role)]
    unnamed = [
        place
        for place in range(sample.shape[1])
        if place not in taken + named * bool(time or date or place)
        and not (names and {"close", "end"} & set(headers.words(names[place])))
    ]
    if not (first := time or date or [*filter(holds_times, unnamed)][:1]):
        raise Refusal("bad_prices", f"No column holds the time at which a bar opens. {_REMEDY}")
    after = first[0] + 1
    if after in unnamed and holds_clocks(after):
        cells = texts(sample[after])
        if any(":" in cell or (not names and re.fullmatch(r"0\d{3,5}", cell)) for cell in cells):
            return [*first, after]
    return first
