"""Hourly markets whose truth is known: a planted edge, which may end, or none."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

import numpy as np

from assay.factory.refusal import Refusal
from assay.sandbox import Bars
from assay.sandbox.bars import YEAR, Floats

BAR_SECONDS = 3600


@dataclass(frozen=True)
class Edge:
    """A hidden state that fades with `half_life_bars`; `strength` is its weight in returns."""

    kind: Literal["momentum", "reversion"]
    half_life_bars: float
    strength: float

    def __post_init__(self) -> None:
        most = 1 if self.kind == "reversion" else 10
        if not (0 < self.half_life_bars < 1e6 and 0 <= self.strength <= most):
            raise Refusal(
                "bad_simulation",
                f"A {self.kind} edge needs a positive half-life and a strength from 0 to {most}.",
            )


# Each gives the best long-or-flat rule an annual Sharpe ratio of about 3.
SHARPE_3 = {"momentum": Edge("momentum", 24, 0.16), "reversion": Edge("reversion", 12, 0.60)}


def simulate(
    *,
    seed: int | tuple[int, ...],
    start: int,
    days: int,
    price: float,
    volatility: float,
    edge: Edge | None = None,
    edge_days: int | None = None,
) -> Bars:
    """Bars from `start`. Without an edge, or after `edge_days`, no price foretells another."""
    count = days * 24
    # One stream for each purpose, so that a longer market begins with the bars of a shorter one.
    noise, hidden, up, down, trading = np.random.default_rng(seed).spawn(5)
    shocks = noise.standard_normal(count)
    if edge is not None:
        lasts = count if edge_days is None else min(count, edge_days * 24)
        shocks[:lasts] = _with_edge(edge, shocks[:lasts], hidden.standard_normal(lasts + 1))

    sigma = volatility / math.sqrt(YEAR / BAR_SECONDS)
    steps = sigma * shocks - sigma**2 / 2
    close = price * np.exp(np.cumsum(steps))
    opens = np.concatenate(([price], close[:-1]))
    # The extremes of a Brownian bridge from the open to the close.
    rise, fall = (
        np.sqrt(steps**2 + 2 * sigma**2 * side.standard_exponential(count)) for side in (up, down)
    )
    high = np.maximum(opens * np.exp((steps + rise) / 2), np.maximum(opens, close))
    low = np.minimum(opens * np.exp((steps - fall) / 2), np.minimum(opens, close))
    volume = 1000 * (0.5 + np.abs(shocks)) * trading.lognormal(0, 0.5, count)
    return Bars(
        start + BAR_SECONDS * np.arange(count), opens, high, low, close, volume, BAR_SECONDS
    )


def _with_edge(edge: Edge, shocks: Floats, innovations: Floats) -> Floats:
    keep, k = 0.5 ** (1 / edge.half_life_bars), edge.strength
    fresh = math.sqrt(1 - keep**2)
    # Unit variance from the first value on.
    state = np.array(list(accumulate(innovations, lambda old, new: keep * old + fresh * new)))
    if edge.kind == "momentum":
        return np.asarray((shocks + k * state[1:]) / math.sqrt(1 + k**2))
    return math.sqrt(1 - k) * shocks + math.sqrt(k) * np.diff(state) / fresh
