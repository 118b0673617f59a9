"""Take one source through a jailed child: inspect it, bake it, load it and run it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from assay.sandbox import baking, identity, indicators, replies
from assay.sandbox.bars import Bars, Floats, Integers, iso
from assay.sandbox.decisions import Decisions
from assay.sandbox.frames import BLOCK_BARS, Kind
from assay.sandbox.jail import Child
from assay.sandbox.problems import InputError, Problem, SourceError



@dataclass(frozen=True)
class Strategy:
    """A source that the language allows, baked. `structure` ignores its numbers."""

    source: str
    parameters: dict[str, int | float]
    ranges: dict[str, tuple[float, float]]
    structure: str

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
            found = self._inspect()
            wanted = {} if found.market is None else parameters
            values = baking.resolve(found.literals, wanted)
            self._baked = baking.bake(self._source, found.literals, values, found.market, market)
            if found.problems:
                raise SourceError(found.problems)
            if self._baked != self._source:
                if market and found.market and found.market.after == "\n":
                    self._added_line = self._source.encode()[: found.market.start].count(b"\n") + 1
                self._source = self._baked
                if (found := self._inspect()).problems:
                    raise SourceError(found.problems)
            self._found = found

    def load(self, parameters: Mapping[str, Any]) -> Strategy:
        """Make a fresh Strategy, as if these parameters had been baked in too."""
        self._bars = None
        with self._reporting():
            values = baking.resolve(self._found.literals, parameters)
            self._baked = baking.bake(self._source, self._found.literals, values)
            answer = self._child.ask(Kind.LOAD, values, Kind.LOADED)
            self._declared = replies.declarations(answer, values)
        return Strategy(self._baked, values, self._declared.ranges, self._found.structure)

    def run_batch(self, bars: Bars, *, allow_short: bool) -> tuple[Decisions, str]:
        """The loaded strategy's decisions on all these bars, and what it printed."""
        with self._reporting():
            first_bar, columns = self._begin(Kind.BATCH, bars, allow_short)
            at: list[Integers] = []
            targets: list[Floats] = []
            latest = 0.0
            for start in range(first_bar, len(bars), BLOCK_BARS):
                stop = min(start + BLOCK_BARS, len(bars))
                self._child.write(b"".join(column[start:stop].data for column in columns))
                answer = self._child.receive(Kind.CHANGES)
                changed_at, changed_to = replies.changes(answer, start, stop, latest)
                at.append(changed_at)
                targets.append(changed_to)
                latest = changed_to[-1] if len(changed_to) else latest
            printed = replies.printed(self._child.receive(Kind.PRINTED))
        return Decisions(first_bar, len(bars), np.concatenate(at), np.concatenate(targets)), printed

    def begin_lock_step(self, bars: Bars, *, allow_short: bool) -> None:
        """Work out the columns on all these bars. The child gets them one by one, from `step`."""
        with self._reporting():
            self._first_bar, self._columns = self._begin(Kind.LOCK_STEP, bars, allow_short)
        self._next_bar = 0
        self._at: list[int] = []
        self._targets: list[float] = []

    def step(self, stop: int) -> None:
        """Lock-step up to bar `stop`: a bar is sent only after the decision before it is in."""
        latest = self._targets[-1] if self._targets else 0.0
        exchange, width = self._child.exchange, 8 * (1 + len(self._columns))
        with self._reporting():
            for start in range(max(self._next_bar, self._first_bar), stop, BLOCK_BARS):
                end = min(start + BLOCK_BARS, stop)
                cells = [column[start:end].view(np.int64) for column in self._columns]
                rows = np.column_stack([np.arange(start, end), *cells]).tobytes()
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

    def _inspect(self) -> replies.Findings:
        return replies.findings(
            self._child.ask(Kind.INSPECT, self._source, Kind.INSPECTED), self._source
        )

    def _begin(self, kind: Kind, bars: Bars, allow_short: bool) -> tuple[int, list[Any]]:
        self._bars = bars
        computed: dict[str, Floats] = {}
        first_bar = 0
        for key, indicator in self._declared.indicators.items():
            line = self._declared.lines[key]
            try:
                computed[key] = indicators.compute(bars, indicator, computed)
            except ValueError as error:
                raise SourceError([Problem(line, "bad_indicator", f"every={error}")]) from None
            first_bar = max(first_bar, indicators.first_value(computed[key]))
            if first_bar == len(bars):
                message = (
                    f"There are only {len(bars):,} bars, too few for the indicator {key!r} to have "
                    "a value. Give more history, or shorten its period."
                )
                raise InputError([Problem(line, "too_few_bars", message)])
        request = {"bars": [first_bar, len(bars)], "allow_short": allow_short}
        self._child.send(kind, json.dumps(request).encode())
        return first_bar, [
            np.ascontiguousarray(
                computed[name] if name in computed else indicators.field(bars, name)
            )
            for name in self._declared.columns
        ]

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
