"""Find the table in JSON: rows as arrays or objects, or columns, at any depth."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, TextIO

import pandas as pd
from pydantic_core import from_json

from assay.factory.markets.reading import headers, time_cells
from assay.factory.markets.reading import table as tables
from assay.factory.markets.reading.table import Table
from assay.factory.refusal import Refusal

_BETWEEN = re.compile(r"\]\s*,\s*\[|\}\s*,\s*\{")
_LINES = re.compile(r"\{.*\}\s*\n\s*\{")
_PIECE, _ROWS_AT_A_TIME = 2**20, 20_000
# Gives the rows afresh each time: all arrays, or all objects.
_Rows = Callable[[], Iterator[Any]]


def is_json(start: str) -> bool:
    """A title may begin with a bracket too."""
    return bool(re.match(r'\[\s*[\[\]{]|\{\s*["}]', start))


def table(file: TextIO) -> Table:
    """A long run of rows is parsed in pieces, since all at once takes ten times the text's room."""
    text = file.read().strip()
    if _LINES.match(text):
        return _of_rows(lambda: _lines(text))
    head = _parse(text[:_PIECE], is_whole=False)
    if isinstance(head, list) and head and _is_row(head[0]):
        return _of_rows(lambda: _elements(text))
    whole = _parse(text)
    found = max(_tables_in([whole] if _is_row(whole) else whole), key=len, default=[])
    return _of_rows(lambda: iter(found))


def _parse(text: str, *, is_whole: bool = True) -> Any:
    """Unlike the standard library's, this parser bounds the depth, and can read a beginning."""
    try:
        return from_json(text, allow_partial=not is_whole)
    except ValueError as error:
        cause = str(error).partition(" at line")[0]
        message = f"It is not whole JSON ({cause:.100}). Download it again."
        raise Refusal("bad_prices", message) from None


def _lines(text: str) -> Iterator[Any]:
    return (_parse(line[0]) for line in re.finditer(r"\S.*", text))


def _elements(text: str) -> Iterator[Any]:
    start = 1
    while between := _BETWEEN.search(text, start + _PIECE):
        yield from _parse(f"[{text[start : between.start() + 1]}]")
        start = between.end() - 1
    yield from _parse(f"[{text[start:]}")


def _is_row(value: Any) -> bool:
    if isinstance(value, dict):
        flat = _flat(value)
        single = [name for name, cell in flat.items() if not isinstance(cell, list | dict)]
        return (
            len(single) == len(flat) < 100
            and headers.prices_named(single) >= 2
            and (headers.names_a_time(single))
        )
    return isinstance(value, list) and len(value) >= 5 and not isinstance(value[0], list | dict)


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    """A broker may put the prices in an object of their own, such as "mid"."""
    flat: dict[str, Any] = {}
    for name, cell in row.items():
        flat |= {f"{name} {k}": v for k, v in cell.items()} if type(cell) is dict else {name: cell}
    return flat


def _tables_in(value: Any, times: list[Any] | None = None, depth: int = 0) -> Iterator[list[Any]]:
    """`times` is a column of them that stood further out, as Yahoo has it."""
    if depth > 10 or not value or not isinstance(value, list | dict):
        return
    if isinstance(value, list):
        if _is_row(value[0]):
            yield value
        else:
            yield from _tables_in(value[0], times, depth + 1)
        return
    lists = {name: cells for name, cells in value.items() if isinstance(cells, list)}
    if lists.keys() >= {"columns", "data"}:
        index = lists.get("index", [None] * len(lists["data"]))
        yield [
            {"": time, **dict(zip(map(str, lists["columns"]), row, strict=False))}
            for time, row in zip(index, lists["data"], strict=False)
            if isinstance(row, list)
        ]
    elif headers.prices_named(list(lists)) >= 4:
        named = ({"": times} if times else {}) | lists
        longest = max(map(len, named.values()))
        named = {name: cells for name, cells in named.items() if len(cells) == longest}
        yield [dict(zip(named, row, strict=True)) for row in zip(*named.values(), strict=True)]
    elif all(isinstance(one, dict) for one in value.values()) and (keyed := _keyed(value)):
        yield keyed
    else:
        times = next((lists[name] for name in lists if headers.names_a_time([name])), times)
        for inner in value.values():
            yield from _tables_in(inner, times, depth + 1)


def _keyed(value: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Rows under their times, or columns of cells under their rows' keys."""
    if time_cells.is_time(first := next(iter(value))) or first.isdecimal():
        return [{"": key, **row} for key, row in value.items()]
    if headers.prices_named(list(islice(value, 100))) < 4:
        return []
    return [{"": key, **{name: value[name].get(key) for name in value}} for key in value[first]]


def _of_rows(rows: _Rows) -> Table:
    if not (first := list(islice(rows(), tables.SAMPLE_ROWS))) or not isinstance(
        first[0], list | dict
    ):
        raise tables.no_bars()
    kind, names, skip = type(first[0]), None, 0
    if kind is dict:
        names = list({name: None for row in first if type(row) is dict for name in _flat(row)})
    elif headers.prices_named([str(cell) for cell in first[0]]) >= 2:
        names, skip = [str(cell) for cell in first[0]], 1
    width = len(names or first[0])
    is_nested = kind is dict and names != list(first[0])

    def frame(some: list[Any], before: int) -> pd.DataFrame:
        if odd := [index for index, row in enumerate(some, before + 1) if type(row) is not kind]:
            raise Refusal("bad_prices", f"Row {odd[0]:,} is unlike the first. Correct it.")
        if names and kind is dict:
            some = [list(map(row.get, names)) for row in (map(_flat, some) if is_nested else some)]
        index = range(before + 1, before + len(some) + 1)
        return tables.frame(some, index, width)

    def parts(_as_written: Sequence[int], _decimal: str) -> Iterator[pd.DataFrame]:
        left, count = islice(rows(), skip, None), skip
        while some := list(islice(left, _ROWS_AT_A_TIME)):
            yield frame(some, count)
            tables.check_size(rows=(count := count + len(some)))

    return Table(names, frame(first[skip:], skip), parts, separator=",")
