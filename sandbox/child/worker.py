"""A confined child's life: inspect one source, then load and run it as often as asked."""

import json
from typing import Any

from assay.sandbox.child import dissection, feeds, loading, loop, probes, wire
from assay.sandbox.child.explanation import explain
from assay.sandbox.child.inspection import Program, inspect, locate
from assay.sandbox.child.watchdog import Watchdog
from assay.sandbox.frames import Kind

# Given up when a source has used all the memory, to leave room for saying so.
_reserve = [bytes(2**23)]


def work(fd: int, guard: Watchdog) -> None:
    program, strategy = None, None
    while True:
        kind, payload = wire.receive(fd)
        request = json.loads(payload)
        if kind == Kind.PROBE:
            return wire.send_json(fd, Kind.PROBED, probes.is_stopped(*request))
        if kind == Kind.DISSECT:
            return wire.send_json(fd, Kind.DISSECTED, dissection.dissect(request))
        if kind in (Kind.INSPECT, Kind.LOCATE):
            inspection = inspect(request) if kind == Kind.INSPECT else locate(request)
            program = inspection.program
            wire.send_json(fd, Kind.INSPECTED, inspection.report())
            continue
        if program is None:
            return None
        try:
            if kind == Kind.LOAD:
                guard.printed = ""
                guard.watch(lambda: None)
                strategy = loading.load(program, request, guard)
                guard.rest()
                wire.send_json(fd, Kind.LOADED, strategy.report())
            elif strategy is not None:
                _run(fd, kind, request, program, strategy, guard)
        except BaseException as error:
            _reserve.clear()
            guard.fail([explain(error, program.outline.strategy.lineno)])


def _run(
    fd: int, kind: int, request: Any, program: Program, strategy: loading.Loaded, guard: Watchdog
) -> None:
    targets = loop.Targets()
    in_batch = kind == Kind.BATCH
    feed = (feeds.Batch if in_batch else feeds.LockStep)(
        fd, strategy.columns, range(*request["bars"]), targets
    )
    guard.watch(feed.current_bar, beats=in_batch)
    loop.run(
        program,
        strategy,
        feed.blocks(),
        feed.current_bar,
        targets,
        guard,
        allow_short=request["allow_short"],
    )
    guard.rest()
    wire.send_json(fd, Kind.PRINTED, guard.printed)
