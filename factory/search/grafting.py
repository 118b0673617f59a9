"""Add grafts (filters and exits) to a source, as whole lines.

Source is never parsed outside the jail, so the jail says where lines can go: its `Seams`.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from assay import sandbox
from assay.factory.search.grafts import EXITS, FILTERS, GRAFTS
from assay.factory.search.sampling import Parameters
from assay.sandbox.anatomy import Seams


@lru_cache(maxsize=4096)
def seams_of(source: str) -> Seams | None:
    return sandbox.dissect(source).seams


def ranges_of(name: str) -> dict[str, tuple[float, float]]:
    return {name + parameter: ends for parameter, ends in GRAFTS[name].ranges.items()}


def typed_values(name: str) -> Parameters:
    """A value of the right type for each of a graft's parameters."""
    return {parameter: low for parameter, (low, _) in ranges_of(name).items()}


def fits(source: str, name: str) -> bool:
    """Whether the graft's names are all free in this source."""
    return not any(name + own in source for own in (*GRAFTS[name].ranges, *GRAFTS[name].indicators))


def in_order(names: Sequence[str]) -> tuple[str, ...]:
    """Filters first, so that they end a position too. One order gives one structure."""
    return tuple(name for name in GRAFTS if name in names)


def graft(source: str, seams: Seams, names: Sequence[str]) -> str:
    lines = source.split("\n")
    tests = [seams.body_indent + line for name in names for line in _test(name, seams)]
    tables = [line and seams.method_indent + line for line in _tables(names, seams)]
    lines[seams.body_line - 1 : seams.body_line - 1] = tests
    lines[seams.method_line - 1 : seams.method_line - 1] = tables
    return "\n".join(lines)


def _tables(names: Sequence[str], seams: Seams) -> Iterator[str]:
    begun = {"ranges": seams.has_ranges, "indicators": seams.has_indicators}
    for name in names:
        part = GRAFTS[name]
        yield (
            f"# Hold only while {part.summary}." if name in FILTERS else f"# Leave {part.summary}."
        )
        yield from (f"{parameter} = {value}" for parameter, value in typed_values(name).items())
        for table, entries in (("ranges", part.ranges), ("indicators", part.indicators)):
            if entries:
                yield f"{table} {'|=' if begun[table] else '='} {{"
                yield from (
                    _named(f'    "{key}": {value},', name) for key, value in entries.items()
                )
                yield "}"
                begun[table] = True
        yield ""


def _test(name: str, seams: Seams) -> list[str]:
    owners = {"self": seams.self_name, "bar": seams.bar_name}
    test = re.sub(
        r"\b(self|bar)\b", lambda found: owners[found[0]], _named(GRAFTS[name].test, name)
    )
    if name in EXITS:
        return [f"if {seams.bar_name}.position:", f"    return 0.0 if {test} else None"]
    return [f"if not {test}:", "    return 0.0"]


def _named(text: str, name: str) -> str:
    return re.sub(r"\b_(?=[a-z])", name + "_", text)
