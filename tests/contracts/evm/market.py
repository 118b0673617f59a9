"""A funded vault with its registry, tokens, oracle and venue."""

from dataclasses import dataclass
from fractions import Fraction
from types import SimpleNamespace
from typing import Any

import boa

from assay.contracts import load
from evm import WHO, deploy, events

HOUR = 3600
MIDNIGHT = 19_000 * 86_400
CODE_HASH = b"c" * 32
PRICE_ID = b"p" * 32


@dataclass(frozen=True)
class Market:
    """A live vault, and everything around it."""

    registry: Any
    vault: Any
    asset: Any
    cash: Any
    oracle: Any
    venue: Any

    def cash_units(self, whole):
        return int(whole * 10 ** self.cash.decimals())

    def quote(self, price, conf=0, expo=-8, age=0):
        published = boa.env.timestamp - age
        self.oracle.setPrice(PRICE_ID, price, conf, expo, published, sender=WHO.operator)

    def peg(self, price):
        cash_reserve = 10 ** (self.cash.decimals() + 12)
        asset_reserve = int(10 ** (self.asset.decimals() + 12) / Fraction(price))
        self.venue.repeg(asset_reserve, cash_reserve, sender=WHO.operator)

    def move(self, price, *, seconds=HOUR, expo=-8):
        boa.env.timestamp += seconds
        self.quote(int(Fraction(price) / Fraction(10) ** expo), expo=expo)
        self.peg(price)

    def policy(self, **changes):
        return {
            "venue": self.venue.address,
            "expiry": boa.env.timestamp + 30 * 24 * HOUR,
            "maxTrade": self.cash_units(1_000),
            "dailyTurnover": self.cash_units(5_000),
            "termTurnover": self.cash_units(20_000),
            "shortfallBudget": self.cash_units(50),
            "maxSlippagePpm": 5_000,
            "sellOutSlippagePpm": 20_000,
            "maxDrawdownPpm": 200_000,
            "maxPriceAge": 60,
            "maxConfidencePpm": 10_000,
        } | changes

    def open_term(self, sender=WHO.owner, **changes):
        self.vault.openTerm(tuple(self.policy(**changes).values()), sender=sender)

    def fund(self, amount):
        self.cash.mint(WHO.owner, amount, sender=WHO.operator)
        self.cash.approve(self.vault.address, amount, sender=WHO.owner)
        self.vault.fund(amount, sender=WHO.owner)

    def trade(self, buy, amount, bar=None):
        bar = boa.env.timestamp - HOUR if bar is None else bar
        self.vault.trade(buy, amount, bar, sender=WHO.trader)
        return events(self.vault, "Traded")[0]

    def sell_out(self):
        self.vault.sellOut(sender=WHO.trader)
        return events(self.vault, "Traded")[0]

    def vault_calls(self):
        """Arguments for each function of the vault that writes."""
        return {
            "fund": (1,),
            "openTerm": (tuple(self.policy().values()),),
            "withdraw": (self.cash.address, 1),
            "trade": (True, self.cash_units(1), boa.env.timestamp - HOUR),
            "sellOut": (),
            "demoteOnDrawdown": (),
        }

    def state(self):
        entry = next(x for x in load("PolicyGuard").abi if x.get("name") == "state")
        names = [field["name"] for field in entry["outputs"][0]["components"]]
        return SimpleNamespace(**dict(zip(names, self.vault.state(), strict=True)))

    def demote(self):
        self.registry.demote(CODE_HASH, "It stopped working.", sender=WHO.registrar)

    def ready(self, code_hash):
        """A vault for a new hash, which is one step from live."""
        self.registry.register(code_hash, b"e" * 32, 7, "synthetic", sender=WHO.registrar)
        self.registry.markReady(code_hash, b"f" * 32, sender=WHO.registrar)
        return self.new_vault(code_hash=code_hash)

    def new_vault(self, **changes):
        arguments = {
            "registry": self.registry,
            "code_hash": CODE_HASH,
            "owner": WHO.owner,
            "trader": WHO.trader,
            "asset": self.asset,
            "cash": self.cash,
            "oracle": self.oracle,
            "price_id": PRICE_ID,
            "bar_seconds": HOUR,
        } | changes
        return deploy("PolicyGuard", *arguments.values())


def new_market(asset_decimals=18, cash_decimals=6, *, asset=None, cash=None, term=True):
    """1,000 in cash under a cap of 10,000, with the asset at 2,000 and a fee of 0.1%."""
    boa.env.timestamp = MIDNIGHT
    registry = deploy("StrategyRegistry", WHO.owner, WHO.registrar, 10_000 * 10**18, 2)
    asset = asset or deploy("TestToken", "Asset", "AST", asset_decimals, WHO.operator)
    cash = cash or deploy("TestToken", "Cash", "CSH", cash_decimals, WHO.operator)
    oracle = deploy("PriceOracle", WHO.operator)
    venue = deploy("SpotVenue", asset, cash, 1_000, WHO.operator)
    for token in (asset, cash):
        token.mint(venue.address, 10**36, sender=WHO.operator)
    vault = Market(registry, None, asset, cash, oracle, venue).ready(CODE_HASH)
    registry.graduate(CODE_HASH, vault.address, "", sender=WHO.owner)
    market = Market(registry, vault, asset, cash, oracle, venue)
    market.move(2_000, seconds=0)
    market.fund(market.cash_units(1_000))
    if term:
        market.open_term()
    return market
