"""SYNTHETIC LIQUIDITY: the test tokens, oracle and pool in which a dev chain's vaults trade."""

import math
from dataclasses import dataclass
from fractions import Fraction

from web3 import Web3
from web3.contract import Contract

from assay.registry.chain import rpc
from assay.registry.chain.client import Chain
from assay.registry.chain.signers import Role
from assay.registry.chain.vault import PPM

_DEPTH_CASH = 10**12
_STOCK_UNITS = 2**200
_PRICE_DIGITS = 13


@dataclass(frozen=True)
class DevMarket:
    """`asset_unit` and `cash_unit` are one whole token, in its smallest units."""

    chain: Chain
    name: str
    asset: Contract
    cash: Contract
    venue: Contract
    oracle: Contract
    asset_unit: int
    cash_unit: int

    @property
    def price_id(self) -> bytes:
        return bytes(Web3.keccak(text=self.name))

    def publish(self, price: float, time: int) -> None:
        """Give the oracle the price of that time, and peg the pool to it."""
        exponent = math.floor(math.log10(price)) + 1 - _PRICE_DIGITS
        digits = round(Fraction(price) / Fraction(10) ** exponent)
        depth = round(_DEPTH_CASH * self.asset_unit / (digits * Fraction(10) ** exponent))
        quote = (self.price_id, digits, 0, exponent, time)
        reserves = (depth, _DEPTH_CASH * self.cash_unit)
        self.chain.send(f"price:{self.name}:{time}", Role.ORACLE, self.oracle, "setPrice", *quote)
        self.chain.send(f"repeg:{self.name}:{time}", Role.ORACLE, self.venue, "repeg", *reserves)

    def quoted_cost_ppm(self, cash_amount: int, price: float) -> int:
        """What the venue takes of a purchase this large, against that price."""
        with rpc.explaining():
            path = [self.cash.address, self.asset.address]
            _, units = self.venue.functions.getAmountsOut(cash_amount, path).call()
        worth = units * price * self.cash_unit / self.asset_unit
        return max(0, math.ceil((1 - worth / cash_amount) * PPM))

    def give_owner(self, key: str, cash_amount: int) -> None:
        owner = self.chain.signers[Role.OWNER].address
        self.chain.send(f"mint:{key}", Role.OWNER, self.cash, "mint", owner, cash_amount)


def open_market(chain: Chain, name: str, fee_ppm: int) -> DevMarket:
    """Deploy whatever the market still lacks."""
    owner, operator = (chain.signers[role].address for role in (Role.OWNER, Role.ORACLE))
    cash = chain.deploy("cash", "TestToken", "USDC", "USDC", 6, owner)
    oracle = chain.deploy("oracle", "PriceOracle", operator)
    asset = chain.deploy(f"asset:{name}", "TestToken", f"Test {name}"[:32], "TEST", 18, owner)
    venue = chain.deploy(
        f"venue:{name}", "SpotVenue", asset.address, cash.address, fee_ppm, operator
    )
    for side, token in (("asset", asset), ("cash", cash)):
        chain.send(f"stock:{side}:{name}", Role.OWNER, token, "mint", venue.address, _STOCK_UNITS)
    with rpc.explaining():
        asset_unit, cash_unit = (10 ** token.functions.decimals().call() for token in (asset, cash))
    return DevMarket(chain, name, asset, cash, venue, oracle, asset_unit, cash_unit)
