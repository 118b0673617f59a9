from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import boa
import pytest
import vyper
from boa.contracts.abi.abi_contract import ABIContractFactory
from eth.exceptions import Revert
from eth_abi import decode, encode

from assay.contracts import NAMES, load

HOUR = 3600
MIDNIGHT = 19_000 * 86_400
CODE_HASH = b"c" * 32
PRICE_ID = b"p" * 32
ROLES = ("owner", "registrar", "trader", "operator", "stranger")
WHO = SimpleNamespace(**{role: boa.env.generate_address(role) for role in ROLES})


@cache
def _compiled(name):
    if name in NAMES:
        return load(name).abi, load(name).bytecode
    source = Path(__file__).with_name(f"{name}.vy").read_text()
    output = vyper.compile_code(source, output_formats=["abi", "bytecode"])
    for entry in output["abi"]:
        # A raw return is not the `bytes` that the ABI declares, so it must not be decoded.
        if entry.get("outputs") == [{"name": "", "type": "bytes"}]:
            entry["outputs"] = []
    return output["abi"], bytes.fromhex(output["bytecode"][2:])


def _deploy(name, *arguments):
    """Deploys the loader's own artifact, so that the tests run the code that ships."""
    abi, bytecode = _compiled(name)
    types = [x["type"] for entry in abi if entry["type"] == "constructor" for x in entry["inputs"]]
    values = [getattr(argument, "address", argument) for argument in arguments]
    address, computation = boa.env.deploy(bytecode=bytecode + encode(types, values))
    computation.raise_if_error()
    return ABIContractFactory.from_abi_dict(abi, name).at(address)


@contextmanager
def _refused(reason):
    """Expects exactly this revert string. A bare name stands for the name with any figures."""
    with pytest.raises((boa.BoaError, Revert)) as caught:
        yield
    error = caught.value
    data = error.call_trace.output if isinstance(error, boa.BoaError) else error.args[0]
    (actual,) = decode(["string"], data[4:])
    assert (actual if ":" in reason else actual.partition(":")[0]) == reason


def _events(contract, name):
    """The events of this name that `contract` emitted in the last call made to it."""
    return [log for log in contract.get_logs(strict=False) if type(log).__name__ == name]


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
        return _events(self.vault, "Traded")[0]

    def sell_out(self):
        self.vault.sellOut(sender=WHO.trader)
        return _events(self.vault, "Traded")[0]

    def state(self):
        entry = next(x for x in load("PolicyGuard").abi if x.get("name") == "state")
        names = [field["name"] for field in entry["outputs"][0]["components"]]
        return SimpleNamespace(**dict(zip(names, self.vault.state(), strict=True)))

    def demote(self):
        self.registry.demote(CODE_HASH, "It stopped working.", sender=WHO.registrar)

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
        return _deploy("PolicyGuard", *arguments.values())


def _market(asset_decimals=18, cash_decimals=6, cash=None, term=True):
    """1,000 in cash under a cap of 10,000, with the asset at 2,000 and a fee of 0.1%."""
    boa.env.timestamp = MIDNIGHT
    registry = _deploy("StrategyRegistry", WHO.owner, WHO.registrar, 10_000 * 10**18, 2)
    asset = _deploy("TestToken", "Asset", "AST", asset_decimals, WHO.operator)
    cash = cash or _deploy("TestToken", "Cash", "CSH", cash_decimals, WHO.operator)
    oracle = _deploy("PriceOracle", WHO.operator)
    venue = _deploy("SpotVenue", asset, cash, 1_000, WHO.operator)
    for token in (asset, cash):
        token.mint(venue.address, 10**36, sender=WHO.operator)
    vault = Market(registry, None, asset, cash, oracle, venue).new_vault()
    registry.register(CODE_HASH, b"e" * 32, 7, "", sender=WHO.registrar)
    registry.markReady(CODE_HASH, b"f" * 32, sender=WHO.registrar)
    registry.graduate(CODE_HASH, vault.address, "", sender=WHO.owner)
    market = Market(registry, vault, asset, cash, oracle, venue)
    market.move(2_000, seconds=0)
    market.fund(market.cash_units(1_000))
    if term:
        market.open_term()
    return market


@pytest.fixture(scope="module")
def market():
    """Shared by a module's tests: titanoboa rolls the chain back after each."""
    return _market()


@pytest.fixture(scope="session")
def new_market():
    return _market


@pytest.fixture(scope="session")
def who():
    return WHO


@pytest.fixture(scope="session")
def deploy():
    return _deploy


@pytest.fixture(scope="session")
def refused():
    return _refused


@pytest.fixture(scope="session")
def events():
    return _events
