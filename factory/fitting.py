"""Fit a strategy's parameters walk-forward, each fold on the bars before it alone."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from assay import sandbox
from assay.factory.refusal import Refusal
from assay.factory.scoring import walk_forward
from assay.factory.scoring.thresholds import Thresholds
from assay.factory.search.sampling import parameter_sets
from assay.sandbox import Bars, Costs, Run, SourceError, Strategy
from assay.sandbox.fills import DEFAULT_CASH


@dataclass(frozen=True, eq=False)
class Fit:
    """`last` is the last fold's choice, baked. `tried` pairs each set with its run, or None."""

    walk: walk_forward.WalkForward
    last: Strategy | None
    tried: list[tuple[dict[str, int | float], Run | None]]


def fit(
    strategy: Strategy,
    bars: Bars,
    costs: Costs,
    thresholds: Thresholds,
    *,
    start: int,
    fixed: Mapping[str, Any],
    cash: float = DEFAULT_CASH,
    allow_short: bool = False,
) -> Fit:
    """Runs are causal, so each set runs once and every fold's training is a slice of that run."""
    free = {name: ends for name, ends in strategy.ranges.items() if name not in fixed}
    if not free:
        raise Refusal(
            "nothing_to_fit",
            "There is nothing to fit: no parameter is left with a range. Add one to the class, "
            'as in ranges = {"lookback": (10, 200)}, or leave out --fit.',
        )
    if reason := walk_forward.too_short(bars, start, len(bars), thresholds, fitting=True):
        return Fit(walk_forward.WalkForward(reason=reason), None, [])

    sets = parameter_sets(replace(strategy, ranges=free), thresholds.fit_sets, seed=0)
    typed = {name: strategy.parameters[name] for name in free}
    if typed not in sets and all(low <= typed[name] <= high for name, (low, high) in free.items()):
        sets.insert(0, typed)
    results = list(sandbox.run_sets(strategy.source, bars, sets, allow_short=allow_short))
    tried = [
        (values, None if isinstance(run, SourceError) else _as_traded(run, allow_short))
        for values, run in zip(sets, results, strict=True)
    ]
    if not (runs := [run for _, run in tried if run is not None]):
        raise Refusal("nothing_to_fit", f"Every set within the ranges failed. First: {results[0]}")

    chosen, joined = walk_forward.choose_and_join(runs, bars, costs, thresholds, start=start)
    parameters = [{name: run.strategy.parameters[name] for name in free} for run in chosen]
    walk = walk_forward.walk_forward(
        joined, bars, costs, thresholds, start=start, cash=cash, parameters=parameters
    )
    return Fit(walk, chosen[-1].strategy, tried)


def _as_traded(run: Run, allow_short: bool) -> Run:
    return run if allow_short else replace(run, decisions=run.decisions.long_only())
