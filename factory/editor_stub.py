"""The language's names as a stub file, from which an editor completes `bar` and the indicators."""

from assay.sandbox.catalogue import BAR_FIELDS, SIGNATURES, Signature

_WHOLE_FIELDS = ("minute", "hour", "weekday", "bars_held")

_FIELD_NOTES = {
    "open": "The first price of the bar that has just closed.",
    "high": "The highest price of the bar.",
    "low": "The lowest price of the bar.",
    "close": "The last price of the bar.",
    "volume": "What was traded in the bar.",
    "minute": "Of the bar's opening.",
    "hour": "Of the bar's opening, in UTC.",
    "weekday": "Of the bar's opening, in UTC. Monday is 0.",
    "position": "The target in force: 0 when flat.",
    "entry_price": "The open at which the position left 0 or changed sign: 0 when flat.",
    "bars_held": "Bars closed since entry: 1 on the bar of entry, 0 when flat.",
}

_INDICATOR_NOTES = {
    "sma": "The plain average of n bars.",
    "ema": "The exponential average.",
    "wma": "The average of n bars, weighted linearly towards the latest.",
    "highest": "The highest value of n bars, this one included.",
    "lowest": "The lowest value of n bars, this one included.",
    "roc": "The change over n bars, as a fraction.",
    "rsi": "Relative strength, from 0 to 100.",
    "std": "The population deviation of n bars.",
    "zscore": "The distance from the average of n bars, in deviations.",
    "slope": "Of the least-squares line through n bars, per bar.",
    "lag": "The value n bars ago.",
    "macd": "A fast exponential average less a slow one, its signal line, or their gap.",
    "bbands": "Bollinger bands: the average of n bars, and k deviations on either side.",
    "atr": "The average true range, in price.",
    "adx": "The strength of the trend, from 0 to 100.",
    "plus_di": "The upward directional indicator, from 0 to 100.",
    "minus_di": "The downward directional indicator, from 0 to 100.",
    "cci": "The commodity channel index.",
    "willr": "Williams %R, from -100 to 0.",
    "mfi": "The money flow index, from 0 to 100.",
    "obv": "On-balance volume.",
    "sar": "The parabolic stop and reverse, as in sar(0.02, 0.2).",
    "stoch": "The slow stochastic, from 0 to 100.",
}

_TOP = '''"""Assay's strategy language, for editors. `assay new` writes it; nothing runs it."""

from typing import Literal

class _Indicator: ...

class Bar:
    """One closed bar. Each key of `indicators` is a field too."""

    def __getattr__(self, key: str) -> float: ...
    def __getitem__(self, key: str) -> float: ...
'''


def stub() -> str:
    fields = map(_field, BAR_FIELDS)
    indicators = (_indicator(name, signature) for name, signature in SIGNATURES.items())
    return "\n".join([_TOP, *fields, *indicators])


def _field(name: str) -> str:
    kind = "int" if name in _WHOLE_FIELDS else "float"
    return f'    @property\n    def {name}(self) -> {kind}:\n        """{_FIELD_NOTES[name]}"""\n'


def _indicator(name: str, signature: Signature) -> str:
    arguments = [
        f"{argument}: {'float' if shortest is None else 'int'}"
        for argument, shortest in signature.arguments.items()
    ]
    if parts := [f'"{part}"' for part in signature.parts]:
        arguments.append(f"part: Literal[{', '.join(parts)}] = {parts[0]}")
    arguments += ["*", *['of: str = "close"'] * signature.takes_of]
    arguments += ["ago: int = 0", "every: str | None = None"]
    return (
        f'def {name}({", ".join(arguments)}) -> _Indicator:\n    """{_INDICATOR_NOTES[name]}"""\n'
    )
