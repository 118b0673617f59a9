"""Read a CSV file of prices, plain or gzipped."""

import gzip
import re
import warnings
import zlib
from collections.abc import Iterator
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd

from assay.factory.markets.prices import Prices, clean, price_columns
from assay.factory.markets.times import TimeColumn
from assay.factory.refusal import Refusal
from assay.sandbox.bars import Floats, Integers

_ROWS_AT_A_TIME = 100_000
_TIME_NAMES = ("datetime", "timestamp", "opentime", "gmttime", "date", "time", "unix", "unnamed0")


def read(path: Path) -> Prices:
    try:
        return clean(*_columns(path))
    except Refusal as refusal:
        raise Refusal(refusal.code, f"{path}: {refusal}") from None


def _columns(path: Path) -> tuple[Integers, dict[str, Floats], Integers]:
    """The times, the prices and the line numbers. Text is held for only a part at a time."""
    time, parts, rows = TimeColumn(), [], []
    for table in _tables(path):
        time.add(_time_cells(table))
        parts.append(price_columns(table))
        rows.append(table.index.to_numpy())
    if not parts:
        raise Refusal("bad_prices", "There is a header but no bars. Give a file with prices.")
    prices = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    return time.seconds(), prices, np.concatenate(rows)


def _tables(path: Path) -> Iterator[pd.DataFrame]:
    """The file's rows in parts, indexed by their line numbers."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file, warnings.catch_warnings():
            warnings.simplefilter("error", pd.errors.ParserWarning)
            blank_lines = 0
            while (header := file.readline(10_000)).isspace():
                blank_lines += 1
            separator = max(",;\t|", key=header.count)
            if header:  # A title or a missing header is named as such, before its rows confuse.
                price_columns(pd.read_csv(StringIO(header), sep=separator, skipinitialspace=True))
            file.seek(0)
            tables = pd.read_csv(
                file,
                sep=separator,
                skiprows=blank_lines,
                skip_blank_lines=False,
                skipinitialspace=True,
                index_col=False,
                low_memory=False,
                chunksize=_ROWS_AT_A_TIME,
            )
            for table in tables:
                table.index += blank_lines + 2
                if len(table := table.dropna(how="all")):
                    yield table
    except FileNotFoundError:
        raise Refusal("no_such_file", "There is no such file. Check the path.") from None
    except UnicodeDecodeError:
        raise Refusal("bad_prices", "This is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except pd.errors.ParserWarning:
        message = "A row has more cells than the header. Remove any commas inside numbers."
        raise Refusal("bad_prices", message) from None
    except pd.errors.EmptyDataError:
        raise Refusal("bad_prices", "The file is empty. Give a CSV file of prices.") from None
    except (OSError, EOFError, zlib.error, pd.errors.ParserError) as error:
        cause = str(getattr(error, "strerror", None) or error).strip()
        raise Refusal(
            "bad_prices", f"It cannot be read ({cause}). Give a whole CSV file."
        ) from None


def _time_cells(table: pd.DataFrame) -> "pd.Series[str]":
    names = {re.sub(r"[^a-z0-9]", "", str(name).lower()): name for name in table.columns}
    time_name = next((names[name] for name in _TIME_NAMES if name in names), None)
    if time_name is None:
        raise Refusal("bad_prices", "No column holds the time. Name one time, date or timestamp.")
    cells = table[time_name].astype(str).fillna("")
    if time_name == names.get("date") and "time" in names:
        cells += " " + table[names["time"]].astype(str).fillna("")
    return cells
