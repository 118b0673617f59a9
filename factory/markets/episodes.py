"""Episodes: days within a simulated market on which it trends, crashes or loses its peg."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from assay.factory.refusal import Refusal
from assay.sandbox.bars import Floats


class Kind(StrEnum):
    TREND = "trend"
    RANGE = "range"
    CRASH = "crash"
    VOLATILITY_BURST = "volatility_burst"
    DEPEG_RECOVERS = "depeg_recovers"
    DEPEG_STAYS = "depeg_stays"


DAYS = {
    Kind.TREND: 30,
    Kind.RANGE: 30,
    Kind.CRASH: 2,
    Kind.VOLATILITY_BURST: 10,
    Kind.DEPEG_RECOVERS: 6,
    Kind.DEPEG_STAYS: 6,
}
# The share of the price that is left, at hours from the start.
_PATHS = {
    Kind.CRASH: {0: 1.0, 48: 0.65},
    Kind.DEPEG_RECOVERS: {0: 1.0, 12: 0.88, 72: 0.88, 144: 1.0},
    Kind.DEPEG_STAYS: {0: 1.0, 12: 0.88, 72: 0.88, 144: 0.4},
}
_TREND_DEVIATIONS, _RANGE_HALF_LIFE_BARS, _BURST_TIMES = 3, 24, 3


@dataclass(frozen=True)
class Episode:
    """`day` counts from the market's first bar."""

    kind: Kind
    day: int


def place(wanted: Sequence[str], days: int, all_days: int, seed: int) -> tuple[Episode, ...]:
    """From `crash` or `crash@120`. Those without a day each get one in their own part of `days`."""
    parsed = [_parse(text) for text in wanted]
    generator, room = np.random.default_rng([seed, 1]), days // max(len(parsed), 1)
    placed = []
    for (kind, day), part in zip(parsed, generator.permutation(len(parsed)), strict=True):
        drawn = int(part * room + generator.integers(max(room - DAYS[kind], 0) + 1))
        placed.append(Episode(kind, drawn if day is None else day))
    placed.sort(key=lambda one: one.day)
    for episode, limit in zip(placed, [*(one.day for one in placed[1:]), all_days], strict=False):
        if episode.day + DAYS[episode.kind] > limit:
            raise Refusal(
                "bad_simulation",
                f"The {episode.kind} from day {episode.day} lasts {DAYS[episode.kind]} days, and "
                "runs into the next episode or the market's end. Simulate more days, or give each "
                "episode its day, as in crash@120.",
            )
    return tuple(placed)


def apply_episode(episode: Episode, steps: Floats, sigma: Floats) -> None:
    """Change a market's hourly log returns, and their deviations, in place."""
    hours, kind = DAYS[episode.kind] * 24, episode.kind
    during = slice(episode.day * 24, episode.day * 24 + hours)
    own = steps[during]
    if kind == Kind.TREND:
        own += math.copysign(_TREND_DEVIATIONS / math.sqrt(hours), own.sum()) * sigma[during]
    elif kind == Kind.RANGE:
        keep, level = 0.5 ** (1 / _RANGE_HALF_LIFE_BARS), 0.0
        for hour in range(hours):
            own[hour] -= (1 - keep) * level
            level += own[hour]
    elif kind == Kind.VOLATILITY_BURST:
        own *= _BURST_TIMES
        sigma[during] *= _BURST_TIMES
    else:
        path = np.interp(np.arange(hours + 1), [*_PATHS[kind]], np.log([*_PATHS[kind].values()]))
        own += np.diff(path) - own.mean()


def _parse(text: str) -> tuple[Kind, int | None]:
    name, at, day = text.strip().lower().replace("-", "_").partition("@")
    if name not in list(Kind) or (at and not (day.isdecimal() and len(day) < 7)):
        raise Refusal(
            "bad_simulation",
            f"{text!r:.40} is no episode. Choose from {', '.join(Kind)}, and add @DAY if you like.",
        )
    return Kind(name), int(day) if at else None
