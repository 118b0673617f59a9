#pragma version 0.4.3
#pragma evm-version cancun
"""
@title PriceOracle
@notice FOR DEV AND TEST CHAINS ONLY: its operator sets any price. It reads like Pyth.
"""

from . import refusals


# The price and its confidence interval are both scaled by 10 ** expo.
struct Price:
    price: int64
    conf: uint64
    expo: int32
    publishTime: uint256


operator: public(immutable(address))

prices: HashMap[bytes32, Price]


@deploy
def __init__(operator_: address):
    operator = operator_


@external
def setPrice(id: bytes32, price: int64, conf: uint64, expo: int32, publishTime: uint256):
    assert msg.sender == operator, "not_operator"
    self.prices[id] = Price(price=price, conf=conf, expo=expo, publishTime=publishTime)


@external
@view
def getPriceUnsafe(id: bytes32) -> Price:
    return self._price(id)


@external
@view
def getPriceNoOlderThan(id: bytes32, age: uint256) -> Price:
    quote: Price = self._price(id)
    gap: uint256 = max(block.timestamp, quote.publishTime) - min(block.timestamp, quote.publishTime)
    assert gap <= age, refusals.over("price_stale", gap, age)
    return quote


@internal
@view
def _price(id: bytes32) -> Price:
    quote: Price = self.prices[id]
    assert quote.publishTime != 0, "price_not_found"
    return quote
