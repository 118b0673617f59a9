"""Tell the prices of a table without a header by how they behave."""

from itertools import permutations

import numpy as np
import pandas as pd

from assay.factory.markets.reading import numbers, time_cells
from assay.factory.markets.reading.table import mostly, texts
from assay.factory.refusal import Refusal
from assay.sandbox import Bars
from assay.sandbox.bars import Floats
from assay.sandbox.catalogue import PRICE_FIELDS


def prices(sample: pd.DataFrame, time: list[int], decimal: str | None) -> dict[str, int]:
    """The high and low enclose the other two. Of those, the open is taken to come first."""
    places = [
        place
        for place in range(time[-1] + 1, sample.shape[1])
        if mostly(sample[place], numbers.is_number)
        and not (place == time[-1] + 1 and mostly(sample[place], time_cells.is_epoch))
    ]
    cells = (cell for place in places for cell in texts(sample[place]))
    decimal = decimal or numbers.decimal_mark(cells)[0] or "."
    values = {place: numbers.read(sample[place], decimal)[0] for place in places[:7]}
    fours = [places[first : first + 4] for first in range(min(len(places) - 3, 2))]
    orders = filter(None, (_price_order({at: values[at] for at in four}) for four in fours))
    # Some put a volume before the prices. Taken for a high or a low, it makes for wider bars.
    order = min(orders, key=lambda one: np.nansum(values[one[1]] - values[one[2]]), default=None)
    if order is None:
        raise Refusal(
            "ambiguous_columns",
            "No header names the columns, and no four of them behave as an open, a high, a low and "
            "a close. Name them in order, as in --columns time,open,high,low,close,volume.",
        )
    high, low = values[order[1]], values[order[2]]
    # A mean price, or an adjusted one, may stand before the volume.
    rest = [at for at in values if at > max(order)][:2]
    rest = [at for at in rest if np.mean((low <= values[at]) & (values[at] <= high)) < 0.9]
    return dict(zip(PRICE_FIELDS, [*order, *rest], strict=False))


def _price_order(values: dict[int, Floats]) -> tuple[int, ...] | None:
    """The usual order, unless the values are against it."""
    whole = ~np.isnan(list(values.values())).any(axis=0)
    if not whole.any():
        return None
    values = {place: column[whole] for place, column in values.items()}

    def outside(order: tuple[int, ...]) -> float:
        opens, high, low, close = map(values.__getitem__, order)
        return float(np.mean((np.minimum(opens, close) < low) | (np.maximum(opens, close) > high)))

    order = min(permutations(values), key=lambda one: outside(one) - 0.1 * (one == (*values,)))
    return order if outside(order) <= 0.2 else None


def check_open_and_close(bars: Bars) -> None:
    """An open lies near the close before it. Where the reverse holds, the two were mistaken."""
    near, reverse = bars.open[1:] - bars.close[:-1], bars.close[1:] - bars.open[:-1]
    if len(bars) > 5 and 5 * np.abs(reverse).mean() < np.abs(near).mean():
        raise Refusal(
            "ambiguous_columns",
            "No header names the columns, and the close seems to stand before the open. Name "
            "them in order, as in --columns time,close,high,low,open,volume.",
        )
