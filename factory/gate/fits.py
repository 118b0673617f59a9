"""Fit a paste on the search span, before it enters."""

from dataclasses import dataclass

from assay import sandbox
from assay.factory import fitting
from assay.factory.gate.judgement import Fitted
from assay.factory.gate.screening import screen
from assay.factory.refusal import Refusal
from assay.factory.scoring import figures
from assay.factory.scoring.search_span import SearchSpan
from assay.sandbox import SourceError


@dataclass(frozen=True)
class Fitting:
    """The parameters that fitting chose, and the Sharpe ratio of each other set that it tried."""

    parameters: dict[str, int | float]
    shown: Fitted
    others: dict[str, float | None]


def fit(span: SearchSpan, typed: str) -> Fitting | None:
    """A source that is refused has no fit, and is rejected when it is run."""
    try:
        strategy = sandbox.check(typed, market=span.market)
    except SourceError:
        return None
    result = fitting.fit(strategy, span.bars, span.costs, span.thresholds, start=span.start)
    if result.last is None or result.walk.account is None:
        raise Refusal("too_short_to_fit", f"The search span is too short: {result.walk.reason}")
    others = {
        one.code_hash: screen(span, one.run.decisions).search.figures.sharpe if one.run else None
        for one in result.tried
        if one.code_hash != result.last.code_hash
    }
    shown = Fitted(len(result.tried), figures.figures(result.walk.account), result.walk.folds)
    return Fitting(result.last.parameters, shown, others)
