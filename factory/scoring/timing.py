"""What the same positions would have made at other times: a strategy's place among luck."""

import math
from dataclasses import dataclass

import numpy as np

from assay.factory.scoring import figures
from assay.sandbox import Account
from assay.sandbox.bars import Floats

SHIFTS = 199
_LEAST_BARS, _LEAST_FILLS = 2 * SHIFTS, 4


@dataclass(frozen=True)
class Shifted:
    """Annual Sharpe ratios after costs. `p_value` is for one try, chosen before it was seen."""

    own: float
    sharpes: list[float]
    p_value: float


def shifted(account: Account) -> Shifted | None:
    """Turn the positions round the bars, evenly. None with too few bars or fills to say."""
    count, fills = len(account.bars), account.fills
    if count < _LEAST_BARS or len(fills) < _LEAST_FILLS:
        return None
    held, market = account.exposure, account.market_returns
    cost = float((fills.cost / (fills.equity + fills.cost)).sum()) / count
    moments = []
    for one, other in ((held, market), (held**2, market**2)):
        turns = (count * index // (SHIFTS + 1) for index in range(1, SHIFTS + 1))
        sums = [_dot(one[:-k], other[k:]) + _dot(one[-k:], other[:k]) for k in turns]
        moments.append(np.array(sums) / count)
    deviation = np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 0.0))
    if deviation.max() <= figures.NO_DEVIATION:
        return None
    deviation[deviation <= figures.NO_DEVIATION] = np.inf
    sharpes = (moments[0] - cost) / deviation * math.sqrt(account.bars.per_year)
    own = figures.sharpe(account.returns, account.bars.per_year)
    return Shifted(own, sharpes.tolist(), (1 + int((sharpes >= own).sum())) / (SHIFTS + 1))


def _dot(one: Floats, other: Floats) -> float:
    """Not by BLAS, whose threads cost more than they save here."""
    return float(np.einsum("i,i", one, other))
