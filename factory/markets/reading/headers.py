"""What a column's name says about it."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from assay.factory.markets.reading.hints import NO_HINTS, Hints
from assay.factory.refusal import Refusal
from assay.sandbox.catalogue import PRICE_FIELDS

OHLC = PRICE_FIELDS[:4]
_ROLES = ("date", "time", *PRICE_FIELDS)
# In order of preference. A word of these within a longer name counts for less than any.
_NAMES = {
    "time": "opentime timeopen timeperiodstart starttime datetime timestamp gmttime localtime "
    "unix unixtimestamp time ts t start zeit uhrzeit heure hora ora",
    "date": "date day dtyyyymmdd datum fecha data",
    "open": "open o opening first eroffnung eroffn erster ouverture ouv apertura abertura otwarcie",
    "high": "high h highest max hoch haut maximo maxima massimo najwyzszy",
    "low": "low l lowest min tief bas minimo minima najnizszy",
    "close": "close c closing last schluss schlusskurs zuletzt cloture dernier cierre ultimo "
    "fechamento chiusura zamkniecie price settle",
    "volume": "volume v basevolume volumefrom tickvol tickvolume vol volumen wolumen",
}
_WORDS = {role: names.split() for role, names in _NAMES.items()}
_TOO_VAGUE = set("price first start day data min max settle t v".split())
# A name with one of these is about something else, as Adj Close and Volume MA are.
_OTHER = set("adj adjusted prev previous change chg interest ma taker week 52 avg end".split())


def prices_named(names: Sequence[str], hints: Hints = NO_HINTS) -> int:
    """How many of the four prices a header would name."""
    given = {role for role, name in given_for_roles(hints).items() if key(name) in map(key, names)}
    return sum(role in given or bool(best(names, role)) for role in OHLC)


def names_a_time(names: Sequence[str]) -> bool:
    return bool(best(names, "time") or best(names, "date"))


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    plain = "".join(
        c for c in unicodedata.normalize("NFKD", name[:200]) if not unicodedata.combining(c)
    )
    return tuple(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", plain).lower()))


def key(name: str) -> str:
    return "".join(words(name))


@lru_cache(maxsize=4096)
def _rank(name: str, role: str) -> int | None:
    """Lower is better, and None is no match."""
    own, known = set(words(name)), _WORDS[role]
    if key(name) in known:
        return known.index(key(name)) + 100 * (key(name) in ("price", "settle"))
    if key(name) in ("adjclose", "adjustedclose") and role == "close":
        return 200
    kinds = {other for other in _ROLES if own.intersection(_WORDS[other]) - _TOO_VAGUE}
    allowed = {role} if role in PRICE_FIELDS else {"time", "date", "open"}
    found = [known.index(word) for word in own - _TOO_VAGUE if word in known]
    return 50 + min(found) if found and kinds <= allowed and not own & _OTHER else None


def best(names: Sequence[str], role: str, taken: Sequence[int] = ()) -> list[int]:
    ranks = {at: _rank(name, role) for at, name in enumerate(names) if at not in taken}
    best = min((rank for rank in ranks.values() if rank is not None), default=-1)
    return [at for at, rank in ranks.items() if rank == best]


def given_for_roles(hints: Hints) -> dict[str, str]:
    """What --columns gives for each role: a column's name, or its number."""
    pairs: dict[str, str] = {}
    for number, entry in enumerate((hints.columns or "").split(","), 1):
        role, is_pair, name = (part.strip() for part in entry.partition("="))
        role = role.lower()
        if role == "time" and not is_pair and "time" in pairs:
            pairs["date"] = pairs.pop("time")
        if role not in (*_ROLES, "", "-") or role in pairs:
            raise Refusal(
                "bad_option",
                f"--columns cannot take {entry!r:.40}. Name each of {', '.join(_ROLES)} at most "
                "once: in pairs (close=Last), or in the file's order with - for a column to skip.",
            )
        if role in _ROLES:
            pairs[role] = name if is_pair else str(number)
    return pairs
