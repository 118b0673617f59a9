"""Call on_bar once a bar. The loop is written out for each strategy, with only what it reads."""

import ast
from array import array
from collections.abc import Callable, Iterable
from functools import cache
from types import CodeType, FunctionType
from typing import Any

from assay.sandbox.catalogue import POSITION_FIELDS
from assay.sandbox.child import policy
from assay.sandbox.child.inlining import ANSWER, SELF, body_of, variable
from assay.sandbox.child.inspection import Program
from assay.sandbox.child.loading import Loaded
from assay.sandbox.child.vocabulary import FILENAME, hide
from assay.sandbox.child.watchdog import Watchdog
from assay.sandbox.problems import Problem

Rows = Iterable[tuple[Any, ...]]


class Bar:
    """Each run subclasses this, with one slot for each field that its strategy can read."""

    __slots__ = ()
    slot_of: dict[str, str]

    def __getitem__(self, key: object) -> Any:
        if isinstance(key, str) and key in self.slot_of:
            return getattr(self, self.slot_of[key])
        raise KeyError(key, self)

    def __contains__(self, key: object) -> bool:
        return key in self.slot_of

    def __repr__(self) -> str:
        return f"Bar({', '.join(f'{name}={self[name]!r}' for name in self.slot_of)})"


class Targets:
    """The target as the source last gave it, and the bars at which it changed."""

    def __init__(self) -> None:
        self.latest = 0.0
        self.bars = array("q")
        self.values = array("d")


def run(
    program: Program,
    strategy: Loaded,
    blocks: Iterable[Rows],
    current_bar: Callable[[], int],
    targets: Targets,
    guard: Watchdog,
    *,
    allow_short: bool,
) -> None:
    """Run to the end of the blocks. A row is a placeholder and then the strategy's columns."""

    def settle(answer: Any) -> float:
        if type(answer) not in (float, int, bool) or not -1 <= answer <= 1:
            guard.fail([_bad_target(answer, strategy.scope.get(policy.RETURN_LINE))])
        target: float = answer + 0.0
        if target != targets.latest:
            targets.latest = target
            targets.bars.append(current_bar())
            targets.values.append(target)
        return target if allow_short or target > 0 else 0.0

    arguments = blocks, settle, guard.rewind
    fields, columns = tuple(strategy.fields), tuple(strategy.columns)
    inline = _inline_loop(program, fields, columns) if strategy.reuses_bar else None
    if inline is not None:
        FunctionType(inline, strategy.scope)(*arguments, strategy.instance, None)
    else:
        code = _calling_loop(fields, columns, strategy.reuses_bar, program.counts_steps)
        FunctionType(code, {})(*arguments, strategy.on_bar, _bar_type(strategy.fields))


def _bar_type(fields: list[str]) -> type[Bar]:
    # Slots are numbered, so no text of the source's ever enters the loop's code.
    slot_of = {name: f"slot{index}" for index, name in enumerate(fields)}
    kind = type("Bar", (Bar,), {"__slots__": tuple(slot_of.values()), "slot_of": slot_of})
    for name, slot in slot_of.items():
        setattr(kind, hide(name), getattr(kind, slot))
    return kind


@cache
def _calling_loop(
    fields: tuple[str, ...], columns: tuple[str, ...], reuses_bar: bool, counts_steps: bool
) -> CodeType:
    """The plain path makes a bar for each call. One that cannot outlive the call is refilled."""
    each_bar = [
        *["__bar__ = __Bar__()"] * (not reuses_bar),
        *(f"__bar__.slot{index} = {variable(index)}" for index in range(len(fields))),
        f"{ANSWER} = {SELF}(__bar__)",
    ]
    text = _template(fields, columns, each_bar, counts_steps, first="__bar__ = __Bar__()")
    return _function_code(compile(text, "<loop>", "exec"))


@cache
def _inline_loop(
    program: Program, fields: tuple[str, ...], columns: tuple[str, ...]
) -> CodeType | None:
    on_bar = program.outline.on_bar
    if on_bar is None or (body := body_of(on_bar, fields)) is None:
        return None
    module: Any = ast.parse(_template(fields, columns, ["while True: pass"], program.counts_steps))
    each_bar = module.body[0].body[-1].body[0].body
    next(one for one in each_bar if isinstance(one, ast.While)).body = body
    return _function_code(compile(module, FILENAME, "exec"))


def _template(
    fields: tuple[str, ...],
    columns: tuple[str, ...],
    deciding: list[str],
    counts_steps: bool,
    first: str = "pass",
) -> str:
    """The loop around the lines that decide. Those find each field in a variable of its own."""
    names = {name: variable(index) for index, name in enumerate(fields)}
    opening = names.setdefault("open", "__open__")
    position, entry, held = (names.get(name, f"__{name}__") for name in POSITION_FIELDS)
    each_bar, on_change = [], []
    if "entry_price" in fields or "bars_held" in fields:
        each_bar += [f"if {position}:", f"    {held} += 1"]
        each_bar += [f"    if {held} == 1: {entry} = {opening}"] * ("entry_price" in fields)
        on_change = [
            f"    if (__new__ > 0) != ({position} > 0) or (__new__ < 0) != ({position} < 0):",
            f"        {entry}, {held} = 0.0, 0",
        ]
    each_bar += [
        *["__rewind__(0)"] * counts_steps,
        *deciding,
        f"if {ANSWER} is not __last__ and {ANSWER} is not None:",
        f"    __last__ = {ANSWER}",
        f"    __new__ = __settle__({ANSWER})",
        *on_change,
        f"    {position} = __new__",
    ]
    return "\n".join(
        [
            f"def on_bar(__blocks__, __settle__, __rewind__, {SELF}, __Bar__):",
            f"    {first}; __last__ = None; {position} = {entry} = 0.0; {held} = 0",
            "    for __rows__ in __blocks__:",
            f"        for __row__, {''.join(names[name] + ', ' for name in columns)} in __rows__:",
            *(" " * 12 + line for line in each_bar),
        ]
    )


def _function_code(module: CodeType) -> CodeType:
    return next(one for one in module.co_consts if isinstance(one, CodeType))


def _bad_target(answer: object, line: int | None) -> Problem:
    if isinstance(answer, str):
        given = f"the text {answer[:40]!r}"
    elif isinstance(answer, float) or (isinstance(answer, int) and abs(answer) < 10**20):
        given = repr(answer)
    else:
        given = f"a value of type {type(answer).__name__}"
    message = (
        f"on_bar returned {given}. Return the share of equity to hold, a number from -1 to 1 "
        "(1.0 to buy, 0.0 to sell), or None to keep it."
    )
    return Problem(line, "bad_target", message)
