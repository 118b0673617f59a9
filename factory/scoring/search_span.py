"""All that a candidate is run and screened on. It holds no sealed bar, so it may travel."""

from dataclasses import dataclass

from assay.factory.scoring import walk_forward
from assay.factory.scoring.thresholds import Thresholds
from assay.sandbox import Account, Bars, Costs, Decisions, trade


@dataclass(frozen=True, eq=False)
class SearchSpan:
    """`bars` begin with the warm-up, and scoring begins at `start`."""

    market: str
    bars: Bars
    start: int
    costs: Costs
    thresholds: Thresholds
    # How much more history the market needs before its holdout may be opened.
    missing_days: int

    @property
    def fold_edges(self) -> list[int]:
        return walk_forward.fold_edges(self.start, len(self.bars), self.thresholds.folds)

    @property
    def scored_from(self) -> int:
        """The first test fold's first bar or, with too few bars for folds, the span's."""
        is_short = walk_forward.too_short(self.bars, self.start, len(self.bars), self.thresholds)
        return self.start if is_short else self.fold_edges[0]

    def trade(self, decisions: Decisions, start: int, stop: int | None = None) -> Account:
        return trade(decisions, self.bars, self.costs, start=start, stop=stop)
