"""Take out of a prompt what would let a model recall the prices: the market's name, and dates."""

import keyword
import re
from collections.abc import Iterable

from assay import sandbox
from assay.strategies import language_reference

_YEAR = r"(?:19[7-9]|20[0-9])[0-9]"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_NUMERIC_DATE = (
    rf"{_YEAR}[-_/.]?[01]\d[-_/.]?[0-3]\d(?:[T ]\d\d:\d\d(?::\d\d)?Z?)?|1\d{{9}}(?:\d{{3}})?"
)
_IN_PROSE = re.compile(
    rf"(?<![\d.])(?:{_NUMERIC_DATE}|\d\d?[-/.]\d\d?[-/.](?:{_YEAR}|\d\d)"
    rf"|(?:\d\d? )?\b{_MONTH} (?:\d\d?(?:st|nd|rd|th)?,? )?{_YEAR}"
    rf"|{_YEAR}(?:[-/]\d\d?){{0,2}})(?!\d)",
    re.IGNORECASE,
)
# A year that stands alone in code is more likely a period.
_IN_CODE = re.compile(rf"(?<![\d.])(?:{_NUMERIC_DATE}|(?<=[A-Za-z_']){_YEAR})(?!\d)")
_CASH = re.compile("usd[ct]?$", re.IGNORECASE)


class Redactor:
    def __init__(self, markets: Iterable[str]) -> None:
        markets = list(markets)
        parts = [part for name in markets for part in re.findall("[A-Za-z]{3,}", name)]
        words = {*markets, *parts, *(_CASH.sub("", part) for part in parts)}
        # A market called "close" must not cost the model its language.
        language = {*keyword.kwlist, *re.findall(r"\w+", " ".join(_code_of(language_reference())))}
        names = sorted((word for word in words if word and word.lower() not in language), key=len)
        choices = "|".join(map(re.escape, reversed(names))) or "(?!)"
        starts = "(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))"
        self._names = re.compile(f"{starts}(?i:{choices})(?![a-z])")

    def prose(self, text: str) -> str:
        return _IN_PROSE.sub("[date]", self._names.sub("the asset", text))

    def source(self, source: str) -> str:
        """The code alone. Comments and strings go whole, since any figure could be in them."""
        return _IN_CODE.sub("0", self._names.sub("asset", sandbox.dissect(source).bare))


def _code_of(markdown: str) -> list[str]:
    return re.findall(r"`([^`\n]+)`", markdown)
