"""Turn an exception from a source into a problem with its line and a remedy."""

from traceback import walk_tb

from assay.sandbox import limits
from assay.sandbox.catalogue import BAR_FIELDS
from assay.sandbox.child.bar_use import unknown_field
from assay.sandbox.child.loop import Bar
from assay.sandbox.child.vocabulary import FILENAME, HIDDEN
from assay.sandbox.problems import Problem, suggestion

_REMEDIES: dict[type[BaseException], str] = {
    ZeroDivisionError: "Guard the divisor, as in: x / d if d else 0.0",
    IndexError: "Check the length first: a list is short on the first bars.",
    KeyError: "Check with `in` first, or use .get().",
    OverflowError: "Bound the value with min() and max() first.",
    NameError: "Give the name a value before this line; keep values between bars on self.",
    TypeError: "Check the types on this line; a value may still be None on the first bars.",
    ValueError: "Check the value before this line uses it.",
}


def explain(error: BaseException, fallback_line: int) -> Problem:
    lines = [n for frame, n in walk_tb(error.__traceback__) if frame.f_code.co_filename == FILENAME]
    line = lines[-1] if lines else fallback_line
    if isinstance(error, MemoryError):
        message = (
            f"The source used over {limits.MEMORY_BYTES // 2**20} MB of memory. "
            "Keep less, for instance in a deque(maxlen=...)."
        )
        return Problem(line, "memory_limit", message)
    if isinstance(error, RecursionError):
        message = "The source calls itself too deeply. Give the recursion an end, or use a loop."
        return Problem(line, "recursion_limit", message)
    if isinstance(error, KeyError) and len(error.args) == 2 and isinstance(error.args[1], Bar):
        return _not_on_bar(str(error.args[0]), error.args[1], line)

    remedy = next(
        (text for kind, text in _REMEDIES.items() if isinstance(error, kind)),
        "Handle that case in the source.",
    )
    if isinstance(error, AttributeError) and isinstance(error.name, str):
        name = error.name.removeprefix(HIDDEN)
        if isinstance(error.obj, Bar):
            return _not_on_bar(name, error.obj, line)
        own = [known[1:] for known in dir(error.obj) if known.startswith(HIDDEN)]
        remedy = suggestion(name, own).strip() or "Give it a value first, in __init__."
    elif isinstance(error, TypeError) and not lines:
        remedy = "Assay calls Strategy() and on_bar(bar). Assign parameters in the class body."
    try:
        text = str(error)[:200].replace(HIDDEN, "").rstrip(".")
    except (ValueError, RecursionError, MemoryError):  # The source chose what the error holds.
        text = ""
    what = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return Problem(line, "runtime_error", f"{what}. {remedy}")


def _not_on_bar(name: str, bar: Bar, line: int) -> Problem:
    return unknown_field(name[:60], [key for key in bar.slot_of if key not in BAR_FIELDS], line)
