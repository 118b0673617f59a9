"""Lock-step: the child gets a bar only once it has decided the one before."""

from typing import Any

import numpy as np

from assay.sandbox.bars import Bars
from assay.sandbox.columns import ColumnTable
from assay.sandbox.decisions import Decisions
from assay.sandbox.frames import BLOCK_BARS, Kind
from assay.sandbox.problems import SourceError
from assay.sandbox.runner import Runner
from assay.sandbox.zygote_process import LOCK_STEP_SEED

# So few that the socket takes them whole, while the child's answers wait to be read.
_RETRACED_BYTES = 4096


class LockStepRunner(Runner):
    """One run, which can go on for as long as bars come. `sandbox.lock_step` starts one."""

    def __init__(self, typed: str, bars_in_all: int) -> None:
        super().__init__(typed, bars_in_all, LOCK_STEP_SEED)
        self._first_bar = self._next_bar = 0
        self._columns: list[Any] = []
        # The bars at which the target has changed, and what it became.
        self._at: list[int] = []
        self._targets: list[float] = []

    def begin(self, bars: Bars, *, allow_short: bool) -> None:
        """Work out the columns on all these bars. The child gets them one by one, from `step`."""
        with self._reporting():
            self._first_bar, self._columns, request = self._prepare(
                Kind.LOCK_STEP, bars, allow_short
            )
            self._child.write(request)

    def extend(self, bars: Bars) -> None:
        """Go on in lock-step with these bars, which begin with those so far."""
        self._bars, self._table = bars, ColumnTable(bars)
        with self._reporting():
            _, self._columns = self._table.select(self._declared)

    def retrace(self, stop: int) -> None:
        """As `step`, in blocks: for bars on which lock-step has already fixed the decisions."""
        count = max(1, _RETRACED_BYTES // (8 * (1 + len(self._columns))))
        for start in range(max(self._next_bar, self._first_bar), stop, count):
            end = min(start + count, stop)
            targets = self._child.exchange_many(self._rows(start, end), end - start)
            changed = np.flatnonzero(np.diff(targets, prepend=self._targets[-1:] or 0.0))
            self._at += (changed + start).tolist()
            self._targets += targets[changed].tolist()
        self._next_bar = max(self._next_bar, stop)

    def step(self, stop: int) -> None:
        """Lock-step up to bar `stop`: a bar is sent only after the decision before it is in."""
        latest = self._targets[-1] if self._targets else 0.0
        exchange, width = self._child.exchange, 8 * (1 + len(self._columns))
        with self._reporting():
            for start in range(max(self._next_bar, self._first_bar), stop, BLOCK_BARS):
                rows = self._rows(start, min(start + BLOCK_BARS, stop))
                for bar, offset in enumerate(range(0, len(rows), width), start):
                    try:
                        target = exchange(rows[offset : offset + width])
                    except SourceError as error:
                        self._next_bar = error.bar = bar
                        raise
                    if target != latest:
                        latest = target
                        self._at.append(bar)
                        self._targets.append(target)
        self._next_bar = max(self._next_bar, stop)

    @property
    def stepped(self) -> Decisions:
        """The decisions of lock-step so far. After a fault, those before it."""
        at, targets = np.array(self._at, np.int64), np.array(self._targets, np.float64)
        return Decisions(self._first_bar, self._next_bar, at, targets)

    def _rows(self, start: int, stop: int) -> bytes:
        cells = [column[start:stop].view(np.int64) for column in self._columns]
        return np.column_stack([np.arange(start, stop), *cells]).tobytes()
