"""SYNTHETIC LIQUIDITY: a market whose true price never moves, so that every loss is theft."""

import itertools
from collections.abc import Sequence
from typing import Any

from web3.contract import Contract

from assay.factory.home import Home
from assay.registry.chain.outbox import MINED
from assay.registry.chain.signers import Role
from assay.registry.chain.vault import PPM
from assay.sandbox.bars import DAY
from assay.sandbox.fills import Costs

BAR_SECONDS = 3_600
USDC = 10**6
PRICE_ID = bytes(32)
_PRICE_USDC = 2_000
# How many of the asset's smallest units one of the cash token's buys.
RATE = 10**18 // (_PRICE_USDC * USDC)
_DEPTH = 10**12 * USDC
_STOCK = 2**160
_FEE_PPM = round((Costs().fee_bps + Costs().slippage_bps) * 100)


class Market:
    """Two test tokens, an oracle and a pool, on the chain of a replay home whose clock it moves."""

    def __init__(self, home: Home) -> None:
        self.home, self.chain = home, home.chain
        self._keys = (f"drill:{number}" for number in itertools.count())
        self._priced_at = 0
        deploy, owner = self.chain.deploy, self.chain.address(Role.OWNER)
        self.cash = deploy("cash", "TestToken", "USDC", "USDC", 6, owner)
        self.asset = deploy("asset", "TestToken", "Test asset", "TEST", 18, owner)
        self.oracle = deploy("oracle", "PriceOracle", self.chain.address(Role.ORACLE))
        self.pool = self.pool_of(Role.ORACLE)
        for token in (self.cash, self.asset):
            self.mint(token, self.pool.address, _STOCK)
            self.mint(token, self.chain.address(Role.TRADER), _STOCK)
            self.send(Role.TRADER, token, "approve", self.pool.address, _STOCK)
        self.peg()

    def send(self, role: Role, contract: Contract, function: str, *arguments: Any) -> None:
        self.chain.send(f"{function}:{next(self._keys)}", role, contract, function, *arguments)

    def ask(self, contract: Contract, function: str, *arguments: Any) -> str | None:
        """Call with the trading key. Gives the refusal, or None if the call was mined."""
        call = self.chain.call(Role.TRADER, contract, function, *arguments)
        intent = self.chain.outbox.attempt(next(self._keys), call)
        return None if intent.status == MINED else intent.refusal or intent.status

    def pool_of(self, operator: Role) -> Contract:
        pair = self.asset.address, self.cash.address
        address = self.chain.address(operator)
        return self.chain.deploy(f"pool:{operator}", "SpotVenue", *pair, _FEE_PPM, address)

    def mint(self, token: Contract, to: str, amount: int) -> None:
        self.send(Role.OWNER, token, "mint", to, amount)

    def peg(self) -> None:
        if self.reserves(buy=True) != (_DEPTH, _DEPTH * RATE):
            self.send(Role.ORACLE, self.pool, "repeg", _DEPTH * RATE, _DEPTH)

    def wait_until(self, time: int, *, fresh_price: bool = True) -> None:
        with self.home.ledger.write() as db:
            self.home.move_clock(db, time)
        if fresh_price and time - self._priced_at > BAR_SECONDS:
            self.send(Role.ORACLE, self.oracle, "setPrice", PRICE_ID, _PRICE_USDC, 0, 0, time)
            self._priced_at = time

    def next_bar(self) -> None:
        self.wait_until(self.home.now() + BAR_SECONDS)

    def midnight(self) -> int:
        return (self.home.now() // DAY + 1) * DAY

    def path(self, buy: bool) -> Sequence[str]:
        return [self.cash.address, self.asset.address][:: 1 if buy else -1]

    def reserves(self, buy: bool) -> tuple[int, int]:
        """Of the token that goes in, and of the one that comes out."""
        going_in, coming_out = (self.pool.functions.reserve(one).call() for one in self.path(buy))
        return going_in, coming_out

    def cost_ppm(self, cash_amount: int) -> int:
        """What the pegged pool takes of a purchase this large."""
        fair = cash_amount * RATE
        return -((proceeds(cash_amount, _DEPTH, _DEPTH * RATE) - fair) * PPM // fair)


def proceeds(amount: int, reserve_in: int, reserve_out: int) -> int:
    """What the pool would pay with these reserves."""
    after_fee = amount * (PPM - _FEE_PPM)
    return after_fee * reserve_out // (reserve_in * PPM + after_fee)
