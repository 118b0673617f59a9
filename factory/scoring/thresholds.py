"""Every threshold of the gate. A seat freezes these and publishes them with its evidence."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt, Le, MinLen

Share = Annotated[float, Gt(0), Le(1)]
Positive = Annotated[float, Gt(0), Le(1e9)]
Count = Annotated[int, Ge(1)]
Days = Annotated[int, Ge(0)]


@dataclass(frozen=True)
class Thresholds:
    # Spans and folds
    warm_up_days: Days = 30
    embargo_days: Days = 7
    least_weeks: Annotated[int, Ge(4)] = 26
    folds: Count = 6
    purge_days: Days = 7
    fit_sets: Count = 48

    # Fitness
    epoch_hours: Count = 24
    sharpe_hurdle: Annotated[float, Ge(0), Le(1e3)] = 0.5

    # The holdout
    wide_spread_times: Positive = 5.0
    active_share: Share = 1 / 3
    search_alphas: Annotated[tuple[Share, ...], MinLen(1)] = (0.03, 0.01, 0.01)
    paste_alpha: Share = 0.05
    worse_alpha: Share = 0.05
    finalist_correlation: Share = 0.8
    lineage_correlation: Share = 0.99
    resamples: Count = 999

    # Decay
    decay_least_ratios: Count = 5
    decay_floor: Share = 0.3
    decay_least_weeks: Count = 10
    prone_alpha: Share = 0.01

    # The forward gate
    bet_sharpes: Annotated[tuple[Positive, ...], MinLen(1)] = (1.0, 2.0, 3.0, 4.0, 6.0)
    bet_cap: Positive = 6.0
    ready_e_value: Annotated[float, Gt(1), Le(1e9)] = 20.0
    ready_fills: Count = 100
    ready_weeks: Count = 10
    full_e_value: Positive = 160.0
    paper_seats: Count = 32
    champion_fills: Count = 30
    champion_weeks: Count = 5

    # Demotion
    drawdown_times: Positive = 1.5
    drawdown_bounds: tuple[Share, Share] = (0.05, 0.5)
    edge_gone_evidence: Positive = 100.0
    edge_gone_sharpes: tuple[Positive, Positive] = (3.0, 8.0)
    losing_share: Share = 0.6
    losing_least_bars: Count = 200
    unproven_days: Count = 730
