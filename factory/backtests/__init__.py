"""Backtest a source on prices. This needs no home and records nothing."""

from assay.factory.backtests.conditions import prepare
from assay.factory.backtests.results import Backtest, FailedBacktest, parts
from assay.factory.backtests.running import backtest, sweep, under

__all__ = ["Backtest", "FailedBacktest", "backtest", "parts", "prepare", "sweep", "under"]
