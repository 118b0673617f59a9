#pragma version 0.4.3
"""
@notice A venue that takes and pays what it is told to, and can make any call first.
"""

from ethereum.ercs import IERC20

takes: uint256
pays: uint256
callback: Bytes[356]
callee: address


@external
def script(takes: uint256, pays: uint256, callee: address, callback: Bytes[356]):
    self.takes = takes
    self.pays = pays
    self.callee = callee
    self.callback = callback


@external
def swapExactTokensForTokens(
    amountIn: uint256, minOut: uint256, path: DynArray[address, 2], to: address, deadline: uint256
):
    if len(self.callback) != 0:
        raw_call(self.callee, self.callback)
    extcall IERC20(path[0]).transferFrom(msg.sender, self, self.takes, default_return_value=True)
    extcall IERC20(path[1]).transfer(to, self.pays, default_return_value=True)
