"""Write parameters and the market into a source, at the places that the child found.

A source with those written in is baked. Its code hash then names all that decides its trades.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

from assay.sandbox.problems import InputError, Problem, suggestion

Parameters = Mapping[str, int | float]

MARKET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/:-]{0,39}")


@dataclass(frozen=True)
class Literal:
    """A parameter as typed: its value, and its span in the UTF-8 source."""

    value: int | float
    start: int
    stop: int


@dataclass(frozen=True)
class MarketPlace:
    """The span that the market's quoted name replaces, and the text to put around the name."""

    start: int
    stop: int
    before: str = ""
    after: str = ""
    present: str | None = None


def check_market_name(name: str) -> None:
    if not MARKET_NAME.fullmatch(name):
        message = (
            f"{name!r:.60} cannot name a market. Use up to 40 letters, digits and . _ / : -, "
            "starting with a letter or digit, such as ETH-1h."
        )
        raise InputError([Problem(None, "bad_market_name", message)])


def resolve(literals: Mapping[str, Literal], wanted: Mapping[str, Any]) -> dict[str, int | float]:
    """Every parameter's value, with the wanted ones in the type that was typed."""
    values = {name: literal.value for name, literal in literals.items()}
    problems = []
    for name, value in wanted.items():
        if name not in literals:
            message = (
                f"The source has no parameter {name}.{suggestion(str(name), literals)} Its "
                f"parameters, each a number assigned to one name in the class body, are: "
                f"{', '.join(literals) or 'none'}."
            )
            problems.append(Problem(None, "unknown_parameter", message))
        elif not _is_finite_number(value):
            message = f"{name} must be set to a finite number, not {value!r:.40}."
            problems.append(Problem(None, "bad_parameter", message))
        elif isinstance(values[name], float):
            values[name] = float(value)
        elif value == int(value):
            values[name] = int(value)
        else:
            message = (
                f"{name} is written as an integer, so it cannot be {value}. Give a whole number, "
                f"or write {name} = {values[name]}.0 in the source."
            )
            problems.append(Problem(None, "bad_parameter", message))
    if problems:
        raise InputError(problems)
    return values


def bake(
    source: str,
    literals: Mapping[str, Literal],
    values: Parameters,
    place: MarketPlace | None = None,
    market: str | None = None,
) -> str:
    """The source with these values and this market. What does not change stays as typed."""
    edits = [
        (literal.start, literal.stop, repr(values[name]))
        for name, literal in literals.items()
        if values[name] != literal.value
    ]
    if place is not None and market is not None and market != place.present:
        edits.append((place.start, place.stop, f'{place.before}"{market}"{place.after}'))
    data = source.encode()
    for start, stop, text in sorted(edits, reverse=True):
        data = data[:start] + text.encode() + data[stop:]
    return data.decode()


def _is_finite_number(value: Any) -> bool:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return is_number and bool(abs(value) < 1e300)
