"""The filters and exits that can be added to any strategy. Each is a test on one bar."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Graft:
    """A position is held only while a filter's test is true, and left once an exit's is.

    Each of its names begins with `_`, for which the graft's own name is put in. A range of
    integers makes an integer. A filter that is a family's signal names that family, and calls its
    parameters as the family does.
    """

    summary: str
    test: str
    ranges: dict[str, tuple[float, float]]
    indicators: dict[str, str] = field(default_factory=dict)
    family: str | None = None


_VOLATILITY = {
    "_step": "roc(1)",
    "_now": 'std(_window, of="_step")',
    "_usual": 'std(500, of="_step")',
}
_VOLUME = {"_now": 'sma(_window, of="volume")', "_usual": 'sma(500, of="volume")'}

FILTERS = {
    "trending": Graft(
        "a fast average is above a slower one",
        "bar._quick > bar._slow",
        {"_fast": (1, 100), "_slow_times": (2.0, 8.0)},
        {"_quick": "ema(_fast)", "_slow": "ema(round(_fast * _slow_times))"},
        "average_cross",
    ),
    "rising": Graft(
        "the price is higher than it was",
        "bar._change > 0",
        {"_lookback": (2, 240)},
        {"_change": "roc(_lookback)"},
        "momentum",
    ),
    "pushing": Graft(
        "highs are pushed further than lows",
        "bar._up > bar._down",
        {"_period": (3, 72)},
        {"_up": "plus_di(_period)", "_down": "minus_di(_period)"},
        "directional_strength",
    ),
    "near_top": Graft(
        "the close is in the upper half of its channel",
        "bar._place > -50",
        {"_lookback": (3, 200)},
        {"_place": "willr(_lookback)"},
        "channel_breakout",
    ),
    "drifting": Graft(
        "the long trend rises",
        "bar._slope > 0",
        {"_trend": (50, 500)},
        {"_slope": "slope(_trend)"},
        "trend_pullback",
    ),
    "cheap": Graft(
        "the price is not far above its mean",
        "bar._z < self._exit_z",
        {"_window": (6, 240), "_exit_z": (0.0, 1.5)},
        {"_z": "zscore(_window)"},
        "band_reversion",
    ),
    "oversold": Graft(
        "recent gains do not far outweigh losses",
        "bar._rsi < 50 + self._band * bar._usual",
        {"_period": (2, 100), "_band": (0.2, 1.5)},
        {"_rsi": "rsi(_period)", "_usual": 'std(500, of="_rsi")'},
        "oscillator",
    ),
    "shocked": Graft(
        "an unusually bad bar is recent",
        "bar._worst < -self._size_z",
        {"_size_z": (0.5, 3.5), "_hold": (1, 48)},
        {"_step": "roc(1)", "_z": 'zscore(168, of="_step")', "_worst": 'lowest(_hold, of="_z")'},
        "shock_fade",
    ),
    "lasting": Graft(
        "moves have been lasting",
        "bar._moves**2 > self._horizon * bar._steps**2",
        {"_horizon": (3, 48), "_memory": (100, 600)},
        {
            "_step": "roc(1)",
            "_move": "roc(_horizon)",
            "_steps": 'std(_memory, of="_step")',
            "_moves": 'std(_memory, of="_move")',
        },
        "regime_switch",
    ),
    "squeezed": Graft(
        "the price's band is narrow",
        "bar._width < self._quiet * bar._usual",
        {"_window": (6, 96), "_quiet": (0.5, 1.2)},
        {"_width": "std(_window)", "_usual": 'sma(4 * _window, of="_width")'},
        "volatility_squeeze",
    ),
    "calm": Graft(
        "volatility is low",
        "bar._now < self._times * bar._usual",
        {"_window": (12, 168), "_times": (0.8, 1.3)},
        _VOLATILITY,
        "calm_sizing",
    ),
    "stormy": Graft(
        "volatility is high",
        "bar._now > self._times * bar._usual",
        {"_window": (12, 168), "_times": (0.8, 1.3)},
        _VOLATILITY,
    ),
    "surged": Graft(
        "a surge of volume is recent",
        "bar._peak > self._surge_z",
        {"_surge_z": (0.5, 4.0), "_hold": (2, 120)},
        {"_z": 'zscore(168, of="volume")', "_peak": 'highest(_hold, of="_z")'},
        "volume_surge",
    ),
    "busy": Graft(
        "much is traded",
        "bar._now > self._times * bar._usual",
        {"_window": (4, 96), "_times": (0.8, 1.3)},
        _VOLUME,
    ),
    "thin": Graft(
        "little is traded",
        "bar._now < self._times * bar._usual",
        {"_window": (4, 96), "_times": (0.8, 1.3)},
        _VOLUME,
    ),
    "shift": Graft(
        "the coming hour (UTC) is within a daily shift",
        "(bar.hour + 1 - self._from_hour) % 24 < self._hours",
        {"_from_hour": (0, 23), "_hours": (4, 20)},
        family="time_of_day",
    ),
    "days": Graft(
        "it is one of a run of weekdays",
        "(bar.weekday - self._first) % 7 < self._count",
        {"_first": (0, 6), "_count": (2, 6)},
    ),
}

EXITS = {
    "timer": Graft("after a fixed time", "bar.bars_held >= self._bars", {"_bars": (2, 200)}),
    "trail": Graft(
        "on a fall from the recent high",
        "bar.close < bar._top - self._atrs * bar._atr",
        {"_window": (3, 100), "_atrs": (0.5, 6.0)},
        {"_top": "highest(_window)", "_atr": "atr(14)"},
    ),
    "bracket": Graft(
        "on a set gain or a set loss",
        "not -self._loss < (bar.close - bar.entry_price) / (bar._atr or 1) < self._gain",
        {"_loss": (1.0, 12.0), "_gain": (1.0, 12.0)},
        {"_atr": "atr(14)"},
    ),
    "undercut": Graft(
        "on a close under an average",
        "bar.close < bar._average",
        {"_window": (3, 200)},
        {"_average": "ema(_window)"},
    ),
    "stretched": Graft(
        "when the market is overbought",
        "bar._rsi > self._level",
        {"_period": (2, 48), "_level": (50.0, 80.0)},
        {"_rsi": "rsi(_period)"},
    ),
}

GRAFTS = FILTERS | EXITS
