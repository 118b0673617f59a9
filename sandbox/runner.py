"""Take one source through a jailed child: inspect it, bake it, load it and run it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from assay.sandbox import baking, identity, replies
from assay.sandbox.anatomy import Anatomy
from assay.sandbox.bars import Bars, Floats, Integers, iso
from assay.sandbox.columns import ColumnTable
from assay.sandbox.decisions import Decisions
from assay.sandbox.frames import BLOCK_BARS, Kind, frame
from assay.sandbox.jail import Child
from assay.sandbox.problems import SourceError

# So few that the socket takes them whole, while the child's answers wait to be read.
_RETRACED_BYTES = 4096


@dataclass(frozen=True)
class Strategy:
    """A source that the language allows, baked. `structure` ignores its `numbers`."""

    source: str
    parameters: dict[str, int | float]
    ranges: dict[str, tuple[float, float]]
    structure: str
    numbers: tuple[float, ...]

    @cached_property
    def code_hash(self) -> str:
        return identity.code_hash(self.source)


@dataclass(frozen=True)
class Run:
    """A strategy's decisions as it gave them: a negative target is still negative here."""

    strategy: Strategy
    decisions: Decisions
    printed: str = ""


class Runner:
    """One source in one child. The problems that it raises have their lines as typed."""

    def __init__(self, typed: str, bars_in_all: int, hash_seed: int) -> None:
        self._source, self._lines_before = identity.canonical(typed)
        self._baked = self._source
        self._added_line: int | None = None
        self._bars: Bars | None = None
        self._table: ColumnTable | None = None
        self._child = Child(bars_in_all, hash_seed)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._child.close()

    def inspect(self, parameters: Mapping[str, Any], market: str | None) -> None:
        """Check and bake the source. None of it has run when this returns."""
        if market is not None:
            baking.check_market_name(market)
        with self._reporting():
            if parameters or market is not None:
                self._bake(parameters, market)
            self._found = self._inspect(Kind.INSPECT)
            if self._found.problems:
                raise SourceError(self._found.problems)

    def resolve(self, parameters: Mapping[str, Any]) -> dict[str, int | float]:
        """Every parameter's value, with these in place of the typed ones."""
        return baking.resolve(self._found.literals, parameters)

    def load(self) -> Strategy:
        """Make a fresh Strategy, as it was baked."""
        self.request_load(values := self.resolve({}))
        return self.loaded(values)

    def request_load(self, values: dict[str, int | float]) -> None:
        """The child loads these when it has finished what it is doing."""
        self._child.send(Kind.LOAD, json.dumps(values).encode())

    def loaded(self, values: dict[str, int | float]) -> Strategy:
        """The Strategy that was requested, as if those values had been baked in."""
        self._bars, self._baked = None, baking.bake(self._source, self._found.literals, values)
        with self._reporting():
            self._declared = replies.declarations(self._child.receive(Kind.LOADED), values)
        found = self._found
        return Strategy(self._baked, values, self._declared.ranges, found.structure, found.numbers)

    def dissect(self) -> Anatomy:
        """Of a source that has passed inspection. The child ends after this."""
        with self._reporting():
            payload = self._child.ask(Kind.DISSECT, self._source, Kind.DISSECTED)
            return replies.anatomy(payload, self._source)

    def begin_batch(self, bars: Bars, *, allow_short: bool) -> None:
        """Send all the bars. The child is still deciding the last block when this returns."""
        with self._reporting():
            self._first_bar, columns, request = self._prepare(Kind.BATCH, bars, allow_short)
            self._changes: list[tuple[Integers, Floats]] = []
            self._latest = 0.0
            for start in range(self._first_bar, len(bars), BLOCK_BARS):
                if start > self._first_bar:
                    self._receive_changes()
                self._block = start, min(start + BLOCK_BARS, len(bars))
                cells = (column[start : start + BLOCK_BARS].data for column in columns)
                self._child.write(b"".join([request, *cells]))
                request = b""

    def end_batch(self) -> tuple[Decisions, str]:
        """The decisions on those bars, and what the strategy printed."""
        with self._reporting():
            self._receive_changes()
            printed = replies.printed(self._child.receive(Kind.PRINTED))
        at, targets = (np.concatenate(parts) for parts in zip(*self._changes, strict=True))
        return Decisions(self._first_bar, self._block[1], at, targets), printed

    def begin_lock_step(self, bars: Bars, *, allow_short: bool) -> None:
        """Work out the columns on all these bars. The child gets them one by one, from `step`."""
        with self._reporting():
            self._first_bar, self._columns, request = self._prepare(
                Kind.LOCK_STEP, bars, allow_short
            )
            self._child.write(request)
        self._next_bar = 0
        self._at: list[int] = []
        self._targets: list[float] = []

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

    def _bake(self, parameters: Mapping[str, Any], market: str | None) -> None:
        """A source with no Strategy class is left as it is, for inspection to refuse."""
        found = self._inspect(Kind.LOCATE)
        if (place := found.market) is None:
            return
        values = baking.resolve(found.literals, parameters)
        if market and place.after == "\n":
            self._added_line = self._source.encode()[: place.start].count(b"\n") + 1
        self._source = self._baked = baking.bake(
            self._source, found.literals, values, place, market
        )

    def _inspect(self, kind: Kind) -> replies.Findings:
        return replies.findings(self._child.ask(kind, self._source, Kind.INSPECTED), self._source)

    def _prepare(self, kind: Kind, bars: Bars, allow_short: bool) -> tuple[int, list[Any], bytes]:
        """The first bar to decide, the columns that the child wants, and its starting frame."""
        self._bars = bars
        if self._table is None or self._table.bars is not bars:
            self._table = ColumnTable(bars)
        first_bar, columns = self._table.select(self._declared)
        request = {"bars": [first_bar, len(bars)], "allow_short": allow_short}
        return first_bar, columns, frame(kind, json.dumps(request).encode())

    def _receive_changes(self) -> None:
        at, targets = replies.changes(self._child.receive(Kind.CHANGES), *self._block, self._latest)
        self._changes.append((at, targets))
        self._latest = targets[-1] if len(targets) else self._latest

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except SourceError as error:
            bar, where = error.bar, ""
            if self._bars is not None and bar is not None and bar < len(self._bars):
                where = f"At bar {bar + 1:,} ({iso(self._bars.time[bar])}): "
            problems = (
                replace(one, line=self._as_typed(one.line), message=where + one.message)
                for one in error.problems
            )
            raise type(error)(problems, self._baked, bar) from None

    def _as_typed(self, line: int | None) -> int | None:
        if line is None:
            return None
        shifted = self._added_line is not None and line > self._added_line
        return line - shifted + self._lines_before
