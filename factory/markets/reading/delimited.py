"""Find the table in a text file: its separator, its header, and the line where its bars begin."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from io import StringIO
from itertools import islice
from typing import TextIO

import pandas as pd

from assay.factory.markets.reading import headers, numbers, time_cells
from assay.factory.markets.reading import table as tables
from assay.factory.markets.reading.hints import Hints
from assay.factory.markets.reading.table import Table
from assay.factory.refusal import Refusal

_SEPARATORS = ",;\t|~^ "
_HEAD_CHARACTERS, _MOST_LINES_ABOVE = 2**17, 100
_TOO_WIDE = (
    "has more cells than the table has columns. Put a number that holds the separator in quotes, "
    "or save the file with another separator."
)


@dataclass(frozen=True)
class _Layout:
    """`rows` are the first lines' cells, and `start` of those lines come before the bars."""

    separator: str
    rows: list[list[str]]
    names: list[str] | None
    start: int

    @property
    def filled(self) -> dict[int, list[str]]:
        rows = enumerate(self.rows[self.start :], self.start + 1)
        return {number: row for number, row in rows if any(row)}

    @property
    def width(self) -> int:
        """A header may leave its last columns unnamed, and a row may end in separators."""
        if self.names:
            return len(self.names)
        return Counter(map(len, self.filled.values())).most_common(1)[0][0]

    @property
    def merit(self) -> tuple[bool, bool]:
        return any(map(_is_bar, islice(self.filled.values(), 20))), self.names is not None


def table(text: TextIO, hints: Hints) -> Table:
    head = text.read(_HEAD_CHARACTERS)
    lines = head.split("\n")[: -1 if len(head) == _HEAD_CHARACTERS else None]
    lines = lines[: _MOST_LINES_ABOVE + tables.SAMPLE_ROWS]
    layouts = filter(None, (_layout(lines, separator, hints) for separator in _SEPARATORS))
    if (layout := max(layouts, key=lambda one: one.merit, default=None)) is None:
        first = next((line for line in lines if line.strip()), head)
        raise Refusal(
            "bad_prices",
            f"No table of bars was found; the file begins {first!r:.80}. A bar needs a time, an "
            "open, a high, a low and a close, each in a cell of its own.",
        )
    if not (filled := layout.filled):
        raise tables.no_bars()
    sample = tables.frame(list(filled.values()), list(filled), layout.width)
    return Table(layout.names, sample, partial(_parts, text, layout), layout.separator)


def _layout(lines: list[str], separator: str, hints: Hints) -> _Layout | None:
    rows = [_cells(line, separator) for line in lines]
    top = rows[:_MOST_LINES_ABOVE]
    first_bar = next((index for index, row in enumerate(top) if _is_bar(row)), None)
    named = [headers.prices_named(row, hints) for row in top[:first_bar]]
    if max(named, default=0) < 2:
        return None if first_bar is None else _without_known_names(separator, rows, first_bar)
    header = max(reversed(range(len(named))), key=named.__getitem__)
    start = header + 1
    while start < len(rows) and not any(map(_is_value, rows[start])):  # Tickers, or units.
        start += 1
    names = rows[header]
    below = Counter(len(row) for row in rows[start:] if any(row) and row[-1])
    if below.keys() == {len(names) + 1} and not headers.names_a_time(names):
        names = ["", *names]  # R and pandas can leave out the name of the rows' own column.
    return _Layout(separator, rows, names, start)


def _without_known_names(separator: str, rows: list[list[str]], start: int) -> _Layout:
    """Rows just above the first whole bar are bars too, if they have a time. They are reported."""
    width = len(rows[start])
    while start and len(rows[start - 1]) == width and sum(map(_is_value, rows[start - 1])):
        start -= 1
    return _Layout(separator, rows, None, start)


def _cells(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    reader = csv.reader(
        StringIO(line.replace("\0", "")), delimiter=separator, skipinitialspace=True
    )
    return [cell.strip() for cell in next(reader, [])]


def _is_value(cell: str) -> bool:
    return time_cells.is_time(cell) or numbers.is_number(cell)


def _is_bar(row: list[str]) -> bool:
    times = [index for index, cell in enumerate(row) if time_cells.is_time(cell)]
    return bool(times) and sum(map(numbers.is_number, row[: times[0]] + row[times[0] + 1 :])) >= 4


def _parts(
    text: TextIO, layout: _Layout, as_written: Sequence[int], decimal: str
) -> Iterator[pd.DataFrame]:
    text.seek(0)
    for _ in range(layout.start):
        text.readline()
    # With a spare column, a row that is too wide is seen, and shifts nothing.
    widest = max(layout.width, *map(len, layout.filled.values())) + 1
    try:
        with (
            warnings.catch_warnings(action="error", category=pd.errors.ParserWarning),
            pd.read_csv(
                text,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                names=range(widest),
                dtype=dict.fromkeys(as_written, object),
                decimal="." if decimal == layout.separator else decimal,
                skip_blank_lines=False,
                skipinitialspace=True,
                index_col=False,
                low_memory=False,
                chunksize=tables.ROWS_AT_A_TIME,
            ) as reader,
        ):
            for part in reader:
                part.index += layout.start + 1
                tables.check_size(rows=part.index[-1] - layout.start)
                if (wide := part.iloc[:, layout.width :].notna().any(axis=1)).any():
                    raise Refusal("bad_prices", f"Row {wide.idxmax()} {_TOO_WIDE}")
                yield part
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        if "inside string" in str(error):
            message = "A quotation mark is never closed. Remove it, or give the whole file."
        elif line := re.search(r"in line (\d+)", str(error)):
            message = f"Row {int(line[1]) + layout.start} {_TOO_WIDE}"
        else:
            message = f"It cannot be read ({error}). Save it again as CSV."
        raise Refusal("bad_prices", message) from None
