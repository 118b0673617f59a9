"""Pick parameter values within their ranges. A value's place in its range is a share, 0 to 1."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from assay.sandbox import Strategy

Parameters = dict[str, int | float]
Ranges = Mapping[str, tuple[float, float]]

# How many deviations one mutation may move a parameter.
_FURTHEST_STEP = 2.5


def parameter_sets(strategy: Strategy, count: int, seed: int | Sequence[int]) -> list[Parameters]:
    """Up to `count` different sets from a Latin hypercube: each range is covered evenly."""
    generator = np.random.default_rng(seed)
    columns = {
        name: [
            value_at(share, strategy.parameters[name], ends)
            for share in (generator.permutation(count) + generator.random(count)) / count
        ]
        for name, ends in strategy.ranges.items()
    }
    rows = dict.fromkeys(zip(*columns.values(), strict=True))
    return [dict(zip(columns, row, strict=True)) for row in rows]


def drawn(
    typed: Parameters, ranges: Ranges, generator: np.random.Generator, levels: int | None = None
) -> Parameters:
    """Anywhere in the ranges, or on a grid with that many levels in each."""
    shares = generator.random(len(ranges))
    if levels is not None:
        shares = (np.floor(shares * levels) + 0.5) / levels
    places = zip(ranges.items(), shares, strict=True)
    return typed | {name: value_at(share, typed[name], ends) for (name, ends), share in places}


def mutated(
    values: Parameters, ranges: Ranges, generator: np.random.Generator, step: float
) -> Parameters:
    """Move one parameter, and each of the others half the time. `step` is a share of a range."""
    moves = step * generator.standard_normal(len(ranges)).clip(-_FURTHEST_STEP, _FURTHEST_STEP)
    moving = generator.random(len(ranges)) < 0.5
    moving[generator.integers(len(ranges))] = True
    return values | {
        name: value_at(share_of(values[name], ends) + move, values[name], ends)
        for (name, ends), move, is_moving in zip(ranges.items(), moves, moving, strict=True)
        if is_moving
    }


def value_at(share: float, typed: int | float, ends: tuple[float, float]) -> int | float:
    """Of the type that was typed. Evenly in ratio if possible: 5 to 10 is as far as 100 to 200."""
    low, high = _stretch(typed, ends)
    share = min(max(share, 0.0), 1.0)
    value = low * (high / low) ** share if low > 0 else low + (high - low) * share
    if isinstance(typed, int):
        return int(max(low, min(high - 1, math.floor(value))))
    return float(max(low, min(high, float(f"{value:.3g}"))))


def share_of(value: int | float, ends: tuple[float, float]) -> float:
    low, high = _stretch(value, ends)
    if high <= low:
        return 0.5
    middle = min(max(value + 0.5 * isinstance(value, int), low), high)
    return (
        math.log(middle / low) / math.log(high / low) if low > 0 else (middle - low) / (high - low)
    )


def _stretch(typed: int | float, ends: tuple[float, float]) -> tuple[float, float]:
    """An integer n owns all from n up to n + 1."""
    return (math.ceil(ends[0]), math.floor(ends[1]) + 1) if isinstance(typed, int) else ends
