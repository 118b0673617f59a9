"""Run a source's top level, and read what its class declares."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from types import MethodType
from typing import Any

from assay.sandbox import catalogue, limits
from assay.sandbox.child import namespace, vocabulary
from assay.sandbox.child.inspection import Program
from assay.sandbox.child.vocabulary import hide
from assay.sandbox.child.watchdog import Watchdog
from assay.sandbox.problems import Problem, suggestion


@dataclass(frozen=True)
class Loaded:
    """A strategy that is ready for its first bar. `fields` are the ones that it can read."""

    instance: object
    on_bar: Callable[[Any], object]
    scope: dict[str, Any]
    indicators: dict[str, namespace.Declared]
    ranges: dict[str, tuple[float, float]]
    fields: list[str]
    reuses_bar: bool

    @property
    def columns(self) -> list[str]:
        """What the parent must send. The child works out the position's fields itself."""
        sent = [name for name in self.fields if name not in catalogue.POSITION_FIELDS]
        return [*sent, "open"] if "entry_price" in self.fields and "open" not in sent else sent

    def report(self) -> dict[str, Any]:
        indicators = [
            {"key": key, "line": one.line, "name": one.indicator.name}
            | {"keywords": one.indicator.as_keywords()}
            for key, one in self.indicators.items()
            if one.indicator is not None
        ]
        return {"indicators": indicators, "ranges": self.ranges, "columns": self.columns}


def load(program: Program, parameters: Mapping[str, float], guard: Watchdog) -> Loaded:
    problems: list[Problem] = []
    values = program.defaults | dict(parameters)
    scope = namespace.fresh(values, guard, problems)
    exec(program.code, scope)
    strategy = scope["Strategy"]

    indicators = getattr(strategy, hide("indicators"), {})
    ranges = getattr(strategy, hide("ranges"), {})
    problems += _indicator_problems(indicators, program.outline.line_of("indicators"))
    problems += (
        Problem(program.outline.line_of("ranges"), "bad_range", message)
        for message in _range_mistakes(ranges, values)
    )
    keys = list(indicators) if type(indicators) is dict else []
    named = [key for key in keys if type(key) is str]
    unknown = list(islice(program.use.unknown_fields(named), limits.PROBLEMS_KEPT))
    if problems:
        guard.fail(problems + unknown if type(indicators) is dict else problems)
    indicators, ranges = dict(indicators), {name: tuple(ends) for name, ends in ranges.items()}

    instance = strategy()
    for name in ("indicators", "ranges"):
        if hide(name) in vars(instance):
            message = (
                f"{name} is set on self, where Assay cannot see it. Move it to the class body."
            )
            guard.fail([Problem(program.outline.line_of(name), "set_on_self", message)])
    if unknown:
        guard.fail(unknown)

    on_bar = getattr(instance, hide("on_bar"))
    reuses_bar = program.use.contained and _is_as_written(on_bar, instance, program)
    read = dict.fromkeys(name for name, _ in program.use.reads)
    fields = list(read) if reuses_bar else [*catalogue.BAR_FIELDS, *keys]
    return Loaded(instance, on_bar, scope, indicators, ranges, fields, reuses_bar)


def _is_as_written(on_bar: object, instance: object, program: Program) -> bool:
    """Whether this is the method whose use of the bar was surveyed, and not a replacement."""
    written = program.outline.on_bar
    if written is None or not isinstance(on_bar, MethodType) or on_bar.__self__ is not instance:
        return False
    code = getattr(on_bar.__func__, "__code__", None)
    place = (vocabulary.FILENAME, "on_bar", written.lineno)
    return code is not None and (code.co_filename, code.co_name, code.co_firstlineno) == place


def _indicator_problems(indicators: Any, line: int) -> Iterator[Problem]:
    if type(indicators) is not dict:
        message = 'indicators must be a dictionary, such as {"trend": sma(50)}.'
        yield Problem(line, "bad_indicator", message)
        return
    try:
        declared = (one for one in indicators.values() if isinstance(one, namespace.Declared))
        catalogue.check_workload([one.indicator for one in declared if one.indicator])
    except ValueError as error:
        yield Problem(line, "indicator_limit", str(error))
        return
    earlier: list[str] = []
    for key, value in indicators.items():
        if not isinstance(value, namespace.Declared):
            message = f"indicators[{key!r:.40}] must be a call of an indicator, such as sma(50)."
            yield Problem(line, "bad_indicator", message)
        elif value.indicator is not None:
            try:
                catalogue.check_entry(key, value.indicator, earlier)
            except ValueError as error:
                yield Problem(value.line, "bad_indicator", str(error))
        if isinstance(key, str):
            earlier.append(key)


def _range_mistakes(ranges: Any, parameters: Mapping[str, float]) -> Iterator[str]:
    if type(ranges) is not dict:
        yield 'ranges must be a dictionary, such as {"lookback": (10, 200)}.'
        return
    for name, ends in ranges.items():
        if name not in parameters:
            remedy = suggestion(str(name), parameters) or " Assign it a number in the class body."
            yield f"ranges names {name!r:.40}, which is not a parameter.{remedy}"
        elif not (
            type(ends) in (tuple, list)
            and len(ends) == 2
            and all(type(end) in (int, float) and abs(end) < 1e15 for end in ends)
        ):
            yield f"The range of {name} must be two numbers, (lowest, highest)."
        elif ends[0] > ends[1]:
            yield f"The range of {name} runs backwards. Write ({ends[1]}, {ends[0]})."
        elif isinstance(parameters[name], int) and math.ceil(ends[0]) > ends[1]:
            yield (
                f"{name} is written as an integer, and its range holds none. "
                f"Write {name} = {parameters[name]}.0, or widen the range."
            )
