"""The holdout's test: is the mean excess log return above zero?"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import stdtr

from assay.factory.scoring.figures import NO_DEVIATION
from assay.factory.scoring.fitness import log_excess
from assay.sandbox import Account
from assay.sandbox.bars import Floats, Integers, calendar_weeks

# Fixed, and not taken from the code hash, so that editing a comment cannot buy another draw.
_SEED = 0


@dataclass(frozen=True)
class PValues:
    """One-sided. The weekly tests see dependence; the per-bar ones see rare large losses."""

    weekly_cash: float
    per_bar_cash: float
    weekly_matched: float
    per_bar_matched: float

    @property
    def largest(self) -> float:
        return max(self.weekly_cash, self.per_bar_cash, self.weekly_matched, self.per_bar_matched)


def of_gain(account: Account, resamples: int) -> PValues:
    excess, time = log_excess(account), account.bars.time
    return PValues(
        weekly_bootstrap(excess.cash, time, resamples),
        per_bar_t(excess.cash),
        weekly_bootstrap(excess.matched, time, resamples),
        per_bar_t(excess.matched),
    )


def of_loss(account: Account, resamples: int) -> float:
    """The p-value of a loss against cash, by the same two tests."""
    loss = -log_excess(account).cash
    if account.ruined_at is not None:
        loss = loss[: account.ruined_at + 1]  # Frozen equity is no evidence of breaking even.
    if (per_bar := per_bar_t(loss)) > 0.5:
        return per_bar
    return max(per_bar, weekly_bootstrap(loss, account.bars.time[: len(loss)], resamples))


def per_bar_t(x: Floats) -> float:
    if len(x) < 2 or x.std() <= NO_DEVIATION:
        return 1.0
    return float(stdtr(len(x) - 1, -_t(x)))


def weekly_bootstrap(x: Floats, time: Integers, resamples: int) -> float:
    """A bootstrap-t over the sums of calendar weeks."""
    weeks = np.add.reduceat(x, np.unique(calendar_weeks(time), return_index=True)[1])
    if len(weeks) < 2 or weeks.std() <= NO_DEVIATION:
        return 1.0
    # A resample with no t at all counts against the strategy.
    beaten = int(np.count_nonzero(resampled_t(weeks, resamples) < _t(weeks)))
    return (1 + resamples - beaten) / (resamples + 1)


def resampled_t(x: Floats, resamples: int) -> Floats:
    """The t of each resample, about the sample's own mean."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return _t((x - x.mean())[_draws(len(x), resamples)])


@lru_cache(maxsize=8)
def _draws(count: int, resamples: int) -> Integers:
    return np.random.default_rng(_SEED).integers(count, size=(resamples, count))


def _t(x: Floats) -> Floats:
    t: Floats = x.mean(axis=-1) / x.std(axis=-1, ddof=1) * math.sqrt(x.shape[-1])
    return t
