"""Spread parameter sets over a strategy's ranges."""

import math
from collections.abc import Sequence

import numpy as np

from assay.sandbox import Strategy


def parameter_sets(
    strategy: Strategy, count: int, seed: int | Sequence[int]
) -> list[dict[str, int | float]]:
    """Up to `count` different sets from a Latin hypercube: each range is covered evenly."""
    generator = np.random.default_rng(seed)
    columns = {
        name: [
            _value(strategy.parameters[name], low, high, share)
            for share in (generator.permutation(count) + generator.random(count)) / count
        ]
        for name, (low, high) in strategy.ranges.items()
    }
    rows = dict.fromkeys(zip(*columns.values(), strict=True))
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _value(typed: int | float, low: float, high: float, share: float) -> int | float:
    if isinstance(typed, int):
        low, high = math.ceil(low), math.floor(high)
        return max(low, min(high, math.floor(_between(low, high + 1, share))))
    return float(max(low, min(high, float(f"{_between(low, high, share):.3g}"))))


def _between(low: float, high: float, share: float) -> float:
    """Evenly in ratio where that is possible: 5 to 10 bars is as large a step as 100 to 200."""
    return float(low * (high / low) ** share if low > 0 else low + (high - low) * share)
