"""Assay's Python interface. Names resolve on first use, so importing one part imports no other."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from assay.factory.backtests import Backtest, FailedBacktest, backtest, sweep
    from assay.factory.refusal import Refusal
    from assay.sandbox import SourceError

__all__ = ["Backtest", "FailedBacktest", "Refusal", "SourceError", "backtest", "sweep"]

_ELSEWHERE = {"Refusal": "assay.factory.refusal", "SourceError": "assay.sandbox"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ELSEWHERE.get(name, "assay.factory.backtests")), name)


def __dir__() -> list[str]:
    return __all__
