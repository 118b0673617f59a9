"""An account beside its two benchmarks, and its returns by month."""

import numpy as np

from assay.factory.scoring.fitness import matched_log_returns
from assay.sandbox import Account
from assay.sandbox.bars import Floats, Integers
from assay.sandbox.fills import FLOOR

_BUCKETS = 1_500


def equities(account: Account) -> dict[str, Floats]:
    growth = np.exp(matched_log_returns(account).cumsum().clip(np.log(FLOOR), 600))
    return {
        "Strategy": account.equity,
        "Matched benchmark": account.cash * growth,
        "Cash": np.full(len(growth), float(account.cash)),
    }


def monthly(account: Account) -> dict[int, list[float | None]]:
    """For each year its twelve returns, None where it has no bar, and then the year's."""
    months = account.bars.time.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    numbers, first = np.unique(months, return_index=True)
    logs = dict(
        zip(numbers.tolist(), np.add.reduceat(np.log1p(account.returns), first), strict=True)
    )
    years = {}
    for year in sorted({number // 12 for number in logs}):
        own = [logs.get(12 * year + month) for month in range(12)]
        own.append(sum(one for one in own if one is not None))
        years[1970 + year] = [None if one is None else float(np.expm1(one)) for one in own]
    return years


def outline(values: Floats) -> Integers:
    """Few enough points to draw, with the ends and every stretch's highest and lowest."""
    if (size := -(-len(values) // _BUCKETS)) <= 2:
        return np.arange(len(values))
    table = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    starts = size * np.arange(len(table))
    kept = ([0, len(values) - 1], starts + table.argmin(axis=1), starts + table.argmax(axis=1))
    return np.unique(np.concatenate(kept))
