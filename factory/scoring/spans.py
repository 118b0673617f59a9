"""Cut a market's history into warm-up, search span, embargo and sealed span."""

import math
from dataclasses import dataclass

from assay.factory.scoring.thresholds import Thresholds
from assay.sandbox import Bars
from assay.sandbox.bars import DAY, WEEK


@dataclass(frozen=True)
class Spans:
    """Times in seconds. A span holds the bars that open from its start and before its end."""

    search_start: int
    search_end: int
    sealed_start: int
    sealed_end: int

    def missing_days(self, thresholds: Thresholds) -> int:
        """How much more history both halves need before the holdout may be opened."""
        search = self.search_end - self.search_start
        sealed = self.sealed_end - self.sealed_start
        least = thresholds.least_weeks * WEEK
        if sealed <= 0:
            return math.ceil(least_days(thresholds) - search / DAY)
        return max(0, math.ceil((least - search) * 2 / DAY), math.ceil((least - sealed) * 2 / DAY))


def least_days(thresholds: Thresholds) -> int:
    """The shortest history on which a verdict can be other than `cannot_tell`."""
    return thresholds.warm_up_days + 2 * (7 * thresholds.least_weeks + thresholds.embargo_days)


def cut(bars: Bars, thresholds: Thresholds) -> Spans:
    first = int(bars.time[0])
    start = first + thresholds.warm_up_days * DAY
    # Whole days, so that one more bar seldom moves the search span.
    middle = start + (bars.end - start) // (2 * DAY) * DAY
    sealed_start = middle + thresholds.embargo_days * DAY
    if sealed_start >= bars.end or bars.index_at(middle) - bars.index_at(start) < 2:
        # Too little to seal any. All of it lies before the sealed span of any later split.
        return Spans(first, bars.end, bars.end, bars.end)
    return Spans(start, middle, sealed_start, bars.end)


def may_replace(new: Spans, bars: Bars, seen_until: int | None) -> bool:
    """Whether half of the new sealed span is bars that no opening has seen."""
    if seen_until is None:
        return True
    first = bars.index_at(new.sealed_start)
    unseen = len(bars) - max(first, bars.index_at(seen_until))
    return 2 * unseen >= len(bars) - first


def renewed_at(spans: Spans, thresholds: Thresholds) -> int:
    """When a split that has been opened is retired, if bars keep coming at an even pace."""
    # Solve end - seen = (end - sealed_start) / 2, where sealed_start moves at half the end's pace.
    return (4 * spans.sealed_end - spans.search_start - 2 * thresholds.embargo_days * DAY) // 3
