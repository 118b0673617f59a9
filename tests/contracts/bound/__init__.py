"""A thief with the trading key, and books that hold it to the bound on loss."""

from bound.machine import run
from bound.tally import Tally

__all__ = ["Tally", "run"]
