"""The truths and searches that are tried, and the rates that each must reach."""

from dataclasses import dataclass

from assay.factory.markets.simulation import SHARPE_3, Edge
from assay.factory.search.evolution import Method

_SEARCHES = {"fixed": Method.GRID, "adaptive": Method.EVOLUTION}


@dataclass(frozen=True)
class Cell:
    """Targets are shares of campaigns: the most allowed with no edge, and the least with one."""

    truth: str
    sharpe: int
    search: str
    # How many campaigns it gets, for each one of a cell with an edge of Sharpe 3.
    weight: float
    seat_target: float | None = None
    wallet_target: float | None = None

    @property
    def name(self) -> str:
        return f"{self.truth}{self.sharpe or ''}-{self.search}"

    @property
    def method(self) -> Method:
        return _SEARCHES[self.search]

    @property
    def edge(self) -> Edge | None:
        if not self.sharpe:
            return None
        return (
            SHARPE_3[self.truth].scaled(self.sharpe / 3)
            if self.sharpe < 3
            else SHARPE_3[self.truth]
        )

    def meets(self, rate: float, target: float) -> bool:
        return rate >= target if self.sharpe else rate <= target


CELLS = (
    Cell("none", 0, "fixed", 4, 0.05, 0.01),
    Cell("none", 0, "adaptive", 4, 0.05, 0.01),
    Cell("momentum", 3, "fixed", 1, 0.90, 0.75),
    Cell("momentum", 3, "adaptive", 1, 0.85, 0.75),
    Cell("reversion", 3, "fixed", 1, 0.90, 0.65),
    Cell("reversion", 3, "adaptive", 1, 0.85, 0.50),
    *(Cell(truth, sharpe, "adaptive", 0.2) for truth in SHARPE_3 for sharpe in (2, 1)),
)
