"""Every name that a source can reach, and the spelling that keeps it from all others."""

import builtins
import collections
import math
import statistics

from assay.sandbox.catalogue import STUB_MODULE

FILENAME = "<strategy>"

# A letter to Python, but the parser folds it to "a", so no name in a source can contain it.
HIDDEN = "\N{FEMININE ORDINAL INDICATOR}"

EXCEPTIONS = frozenset(
    """ArithmeticError AssertionError AttributeError Exception IndexError KeyError LookupError
    NameError NotImplementedError OverflowError RuntimeError StopIteration TypeError ValueError
    ZeroDivisionError""".split()
)
BUILTINS = {
    name: getattr(builtins, name)
    for name in [
        *"""abs all any bool dict divmod enumerate filter float frozenset int isinstance iter len
        list map max min next pow range reversed round set slice sorted str sum tuple zip
        classmethod property staticmethod super print""".split(),
        *EXCEPTIONS,
    ]
}

# Left out so that a source means the same on every supported Python.
_NEWER_MATH = ("fma", "sumprod")
_STATISTICS = ("mean", "fmean", "median", "stdev", "pstdev", "variance", "pvariance")
MODULES: dict[str, dict[str, object]] = {
    "math": {
        name: value
        for name, value in vars(math).items()
        if not name.startswith("_") and name not in _NEWER_MATH
    },
    "collections": {
        name: getattr(collections, name) for name in ("deque", "defaultdict", "Counter")
    },
    "statistics": {name: getattr(statistics, name) for name in _STATISTICS},
}
# Accepted for the sake of annotations, which are never evaluated.
INERT_MODULES = ("typing", "__future__")

FORMAT_METHODS = frozenset({"format", "format_map"})
_HOST_TYPES = (
    *(str, bytes, int, float, list, tuple, dict, set, frozenset, range, slice),
    *(collections.deque, collections.defaultdict, collections.Counter),
)
HOST_ATTRIBUTES = frozenset(
    {name for kind in _HOST_TYPES for name in dir(kind) if not name.startswith("_")}
    - FORMAT_METHODS
    | {"__init__", "getter", "setter", "deleter"}
)


def hide(attribute: str) -> str:
    """An attribute's spelling at run time: only the source's own objects have the hidden ones."""
    return attribute if attribute in HOST_ATTRIBUTES else HIDDEN + attribute


def is_dunder(name: str) -> bool:
    return len(name) > 4 and name.startswith("__") and name.endswith("__")


def imported_names(module: str, name: str) -> list[str]:
    """What `from module import name` brings in, where the name may be a star."""
    if module == STUB_MODULE:
        return []
    return list(MODULES.get(module, ())) if name == "*" else [name]
