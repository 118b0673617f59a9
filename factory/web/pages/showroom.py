"""The demo's story ends with every seat demoted. This goes on, so that its floor has work on it."""

from assay import sandbox
from assay.factory import demo, market_data, pipeline
from assay.factory.home import Home
from assay.factory.market_data import Simulation
from assay.sandbox.bars import DAY
from assay.strategies import template_sources

MARKET = "SOL"
# Each template is pasted with these parameters, and then so many days are traded.
_PASTES = (("average_cross", {"fast": 2}, 50), ("momentum", {"lookback": 6}, 30))
DAYS = sum(days for *_, days in _PASTES)


def fill(home: Home, seed: int) -> None:
    """A third market, whose planted edge lasts. Its pastes meet the same gate as any other."""
    like = demo.MARKETS[0]
    recipe = Simulation(
        10**6 + seed, demo.HISTORY_DAYS, 365, 150.0, like.volatility, edge=like.edge
    )
    market_data.simulate(home, MARKET, recipe, {})
    for family, parameters, days in _PASTES:
        pipeline.submit(home, sandbox.check(template_sources()[family], parameters).source, MARKET)
        pipeline.run(home, home.now() + days * DAY, lambda *_: None)
