"""The columns that a loaded strategy is sent. The sets of a sweep share those that are alike."""

from typing import Any

import numpy as np

from assay.sandbox import indicators
from assay.sandbox.bars import Bars, Floats
from assay.sandbox.catalogue import INPUTS, Indicator
from assay.sandbox.problems import InputError, Problem, SourceError
from assay.sandbox.replies import Declarations

_KEPT_BYTES = 64 * 2**20


class ColumnTable:
    def __init__(self, bars: Bars) -> None:
        self.bars = bars
        self._kept: dict[Indicator, tuple[Floats, int]] = {}

    def select(self, declared: Declarations) -> tuple[int, list[Any]]:
        """The first bar on which every indicator has a value, and the columns asked for."""
        computed: dict[str, Floats] = {}
        first_bar = 0
        for key, indicator in declared.indicators.items():
            line = declared.lines[key]
            try:
                computed[key], first_value = self._column(indicator, computed)
            except ValueError as error:
                raise SourceError([Problem(line, "bad_indicator", f"every={error}")]) from None
            if (first_bar := max(first_bar, first_value)) == len(self.bars):
                message = (
                    f"There are only {len(self.bars):,} bars, too few for the indicator {key!r} to "
                    "have a value. Give more history, or shorten its period."
                )
                raise InputError([Problem(line, "too_few_bars", message)])
        columns = (
            computed[name] if name in computed else indicators.field(self.bars, name)
            for name in declared.columns
        )
        return first_bar, [np.ascontiguousarray(column) for column in columns]

    def _column(self, indicator: Indicator, earlier: dict[str, Floats]) -> tuple[Floats, int]:
        if (found := self._kept.get(indicator)) is None:
            column = indicators.compute(self.bars, indicator, earlier)
            found = column, indicators.first_value(column)
            # An earlier key may stand for something else in the next set.
            stands_alone = indicator.of is None or indicator.of in INPUTS
            if stands_alone and (len(self._kept) + 1) * column.nbytes <= _KEPT_BYTES:
                self._kept[indicator] = found
        return found
