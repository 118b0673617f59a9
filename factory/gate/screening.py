"""Judge a run on the search span: is it a finalist, worse than cash, or neither?"""

from dataclasses import dataclass

import numpy as np

from assay.factory.gate.arena import Arena
from assay.factory.gate.judgement import FINALIST, Search, Verdict
from assay.factory.scoring import figures, significance, walk_forward
from assay.sandbox import Account, Decisions, trade
from assay.sandbox.bars import calendar_weeks, iso


@dataclass(frozen=True)
class Screening:
    verdict: Verdict
    ground: str
    reason: str
    search: Search
    years: float


def screen(arena: Arena, decisions: Decisions) -> Screening:
    limits, costs = arena.thresholds, arena.market.costs
    walk = walk_forward.walk_forward(
        decisions, arena.search_bars, costs, limits, start=arena.search_start
    )
    account = walk.account or arena.trade_from(arena.search_start, decisions)
    time = account.bars.time
    search = Search(iso(time[0]), iso(time[-1]), figures.figures(account), walk.fitness, walk.folds)

    def screening(verdict: Verdict, ground: str, reason: str) -> Screening:
        return Screening(verdict, ground, reason, search, account.bars.years)

    if missing_days := arena.spans.missing_days(limits):
        return screening(
            Verdict.CANNOT_TELL,
            "too_little_history",
            f"Not tested: a verdict needs {limits.least_weeks} weeks to search and as many sealed, "
            f"and this market is about {missing_days:,} days of history short.",
        )
    if walk.fitness is None:
        return screening(Verdict.CANNOT_TELL, "too_little_history", f"Not tested: {walk.reason}")
    if (shortfall := _shortfall(arena, decisions, account, walk.fitness)) is None:
        return screening(
            Verdict.CANNOT_TELL,
            FINALIST,
            "Not tested: it did well on the search span, but has had no opening of the holdout.",
        )
    if (p_value := significance.of_loss(account, limits.resamples)) <= limits.worse_alpha:
        return screening(
            Verdict.WORSE,
            "lost_on_search",
            f"It did worse than cash on the search span ({search.figures.total_return:+.1%} after "
            f"costs), by more than bad luck explains (p = {p_value:.3f}).",
        )
    ground, reason = shortfall
    return screening(Verdict.CANNOT_TELL, ground, f"{reason}, so the holdout stayed sealed.")


def _shortfall(
    arena: Arena, decisions: Decisions, account: Account, fitness: float
) -> tuple[str, str] | None:
    """What keeps it from being a finalist."""
    limits = arena.thresholds
    if fitness <= 0:
        return "not_fit", (
            "On the search span it did not beat both cash and simply holding the market at its "
            "own average exposure, by enough for its risk"
        )
    wide = trade(
        decisions,
        arena.search_bars,
        arena.market.costs,
        start=arena.bars.index_at(int(account.bars.time[0])),
        slippage_times=limits.wide_spread_times,
    )
    if wide.final_equity <= wide.cash:
        return "fails_wide_spread", (
            f"With {limits.wide_spread_times:g} times the slippage it would have lost money on the "
            "search span"
        )
    weeks = len(np.unique(calendar_weeks(account.bars.time)))
    if (active := int(figures.active_weeks(account)[-1])) < limits.active_share * weeks:
        return "too_idle", (
            f"It held a position in only {active} of the search span's {weeks} test weeks, "
            "which is too few to judge"
        )
    return None
