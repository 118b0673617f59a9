"""Call on_bar once a bar. The loop is written out for each strategy, with only what it reads."""

from array import array
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from assay.sandbox.catalogue import POSITION_FIELDS
from assay.sandbox.child import policy
from assay.sandbox.child.loading import Loaded
from assay.sandbox.child.vocabulary import hide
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
    strategy: Loaded,
    blocks: Iterable[Rows],
    current_bar: Callable[[], int],
    targets: Targets,
    guard: Watchdog,
    *,
    allow_short: bool,
    counts_steps: bool,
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

    columns = strategy.columns
    sources = tuple(
        name if name in POSITION_FIELDS else f"column{columns.index(name)}"
        for name in strategy.fields
    )
    opening = f"column{columns.index('open')}" if "entry_price" in strategy.fields else "0.0"
    drive = _loop(sources, len(columns), opening, strategy.reuses_bar, counts_steps)
    drive(blocks, strategy.on_bar, _bar_type(strategy.fields), settle, guard.rewind)


def _bar_type(fields: list[str]) -> type[Bar]:
    # Slots are numbered, so no text of the source's ever enters the loop's code.
    slot_of = {name: f"slot{index}" for index, name in enumerate(fields)}
    kind = type("Bar", (Bar,), {"__slots__": tuple(slot_of.values()), "slot_of": slot_of})
    for name, slot in slot_of.items():
        setattr(kind, hide(name), getattr(kind, slot))
    return kind


@cache
def _loop(
    sources: tuple[str, ...], width: int, opening: str, reuses_bar: bool, counts_steps: bool
) -> Any:
    row = ["_", *(f"column{index}" for index in range(width))]
    each_bar = []
    if "entry_price" in sources or "bars_held" in sources:
        each_bar += [
            "if position:",
            f"    if not bars_held: entry_price = {opening}",
            "    bars_held += 1",
        ]
    if not reuses_bar:
        each_bar.append("bar = Bar()")
    each_bar += [f"bar.slot{index} = {source}" for index, source in enumerate(sources)]
    if counts_steps:
        each_bar.append("rewind(0)")
    each_bar += [
        "answer = on_bar(bar)",
        "if answer is not last and answer is not None:",
        "    last = answer",
        "    target = settle(answer)",
        "    if (target > 0) != (position > 0) or (target < 0) != (position < 0):",
        "        entry_price, bars_held = 0.0, 0",
        "    position = target",
    ]
    lines = [
        "def drive(blocks, on_bar, Bar, settle, rewind):",
        "    bar, last, position, entry_price, bars_held = Bar(), None, 0.0, 0.0, 0",
        "    for rows in blocks:",
        f"        for {', '.join(row)}, in rows:",
        *(" " * 12 + line for line in each_bar),
    ]
    made: dict[str, Any] = {}
    exec("\n".join(lines), made)
    return made["drive"]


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
