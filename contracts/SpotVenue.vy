#pragma version 0.4.3
#pragma evm-version cancun
"""
@title SpotVenue
@notice FOR DEV AND TEST CHAINS ONLY: its operator sets the price at will.
        One constant-product pair behind the interface of Uniswap V2's router.
@dev The reserves only set the price. Swaps are paid from what the operator mints to the venue.
"""

from ethereum.ercs import IERC20

from . import refusals


event Swapped:
    sender: indexed(address)
    tokenIn: address
    amountIn: uint256
    amountOut: uint256


PPM: constant(uint256) = 10**6

asset: public(immutable(address))
cash: public(immutable(address))
feePpm: public(immutable(uint256))
operator: public(immutable(address))

reserve: public(HashMap[address, uint256])
entered: transient(bool)


@deploy
def __init__(asset_: address, cash_: address, feePpm_: uint256, operator_: address):
    assert asset_ != cash_, "same_token"
    assert feePpm_ <= PPM, refusals.over("ppm_too_large", feePpm_, PPM)
    asset = asset_
    cash = cash_
    feePpm = feePpm_
    operator = operator_


@external
def repeg(assetReserve: uint256, cashReserve: uint256):
    assert msg.sender == operator, "not_operator"
    assert assetReserve != 0 and cashReserve != 0, "no_liquidity"
    self.reserve[asset] = assetReserve
    self.reserve[cash] = cashReserve


@external
def swapExactTokensForTokens(
    amountIn: uint256,
    amountOutMin: uint256,
    path: DynArray[address, 4],
    to: address,
    deadline: uint256,
) -> DynArray[uint256, 2]:
    assert not self.entered, "reentered"
    self.entered = True
    assert block.timestamp <= deadline, refusals.over("deadline_passed", block.timestamp, deadline)
    assert len(path) == 2, "bad_path"
    tokenIn: address = path[0]
    tokenOut: address = path[1]
    amountOut: uint256 = self._amountOutDown(amountIn, tokenIn, tokenOut)
    assert amountOut >= amountOutMin, refusals.under("output_too_small", amountOut, amountOutMin)
    stock: uint256 = staticcall IERC20(tokenOut).balanceOf(self)
    assert amountOut <= stock, refusals.over("venue_out_of_stock", amountOut, stock)

    self.reserve[tokenIn] += amountIn
    self.reserve[tokenOut] -= amountOut

    log Swapped(sender=msg.sender, tokenIn=tokenIn, amountIn=amountIn, amountOut=amountOut)
    assert extcall IERC20(tokenIn).transferFrom(
        msg.sender, self, amountIn, default_return_value=True
    ), "transfer_failed"
    assert extcall IERC20(tokenOut).transfer(
        to, amountOut, default_return_value=True
    ), "transfer_failed"
    self.entered = False
    return [amountIn, amountOut]


@external
@view
def getAmountsOut(amountIn: uint256, path: DynArray[address, 4]) -> DynArray[uint256, 2]:
    assert len(path) == 2, "bad_path"
    return [amountIn, self._amountOutDown(amountIn, path[0], path[1])]


@internal
@view
def _amountOutDown(amountIn: uint256, tokenIn: address, tokenOut: address) -> uint256:
    assert (tokenIn == cash and tokenOut == asset) or (
        tokenIn == asset and tokenOut == cash
    ), "bad_path"
    reserveIn: uint256 = self.reserve[tokenIn]
    assert reserveIn != 0, "no_liquidity"
    afterFee: uint256 = amountIn * (PPM - feePpm)
    return afterFee * self.reserve[tokenOut] // (reserveIn * PPM + afterFee)
