"""Why a source was refused or failed."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from assay.sandbox import limits


@dataclass(frozen=True)
class Problem:
    """One thing wrong with a source: where, a stable code, and what to write instead."""

    line: int | None
    code: str
    message: str

    def __str__(self) -> str:
        place = "" if self.line is None else f"line {self.line}: "
        return f"{place}{self.message} [{self.code}]"


class SourceError(Exception):
    """A source was refused or failed. `source` is its text, baked as far as that was possible."""

    def __init__(
        self, problems: Iterable[Problem], source: str | None = None, bar: int | None = None
    ) -> None:
        self.problems = tuple(problems)
        self.source = source
        self.bar = bar
        super().__init__(self.problems, source, bar)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class InputError(SourceError):
    """Nothing was tried: the text is no source, or the parameters or bars do not suit it."""


class JailError(Exception):
    """The jail itself failed, through no fault of the source."""


def too_slow(line: int | None) -> Problem:
    message = (
        f"The source took over {limits.SECONDS_PER_BAR:g} seconds on one bar. "
        "Look for a huge number or collection."
    )
    return Problem(line, "time_limit", message)


def suggestion(word: str, known: Iterable[str]) -> str:
    """' Did you mean ...?' for a likely misspelling, or nothing."""
    by_lower_case = {name.lower(): name for name in sorted(known)}
    close = get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.7)
    return f" Did you mean {by_lower_case[close[0]]}?" if close else ""


def printable(text: str) -> str:
    """Without the control characters that would drive a terminal, or that UTF-8 cannot hold."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", text)
