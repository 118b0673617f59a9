"""Fit a strategy's parameters walk-forward, each fold on the bars before it alone."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from assay import sandbox
from assay.factory.refusal import Refusal
from assay.factory.scoring import walk_forward
from assay.factory.scoring.thresholds import Thresholds
from assay.factory.search.sampling import parameter_sets
from assay.sandbox import Bars, Costs, Run, SourceError, Strategy
from assay.sandbox.fills import DEFAULT_CASH


@dataclass(frozen=True, eq=False)
class Tried:
    """One set of parameters: the hash of the source with them baked in, and its run if it ran."""

    code_hash: str
    run: Run | None


@dataclass(frozen=True, eq=False)
class Fit:
    """`last` is the last fold's choice, baked."""

    walk: walk_forward.WalkForward
    last: Strategy | None
    tried: list[Tried]


def fit(
    strategy: Strategy,
    bars: Bars,
    costs: Costs,
    thresholds: Thresholds,
    *,
    start: int,
    fixed: Collection[str] = (),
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
    tried = [_tried(result, allow_short) for result in results]
    if not (runs := [one.run for one in tried if one.run is not None]):
        raise Refusal("nothing_to_fit", f"Every set within the ranges failed. First: {results[0]}")

    chosen, joined = walk_forward.choose_and_join(runs, bars, costs, thresholds, start=start)
    parameters = [{name: run.strategy.parameters[name] for name in free} for run in chosen]
    walk = walk_forward.walk_forward(
        joined, bars, costs, thresholds, start=start, cash=cash, parameters=parameters
    )
    return Fit(walk, chosen[-1].strategy, tried)


def _tried(result: Run | SourceError, allow_short: bool) -> Tried:
    if isinstance(result, SourceError):
        return Tried(sandbox.code_hash(result.source or ""), None)
    traded = result if allow_short else replace(result, decisions=result.decisions.long_only())
    return Tried(result.strategy.code_hash, traded)
