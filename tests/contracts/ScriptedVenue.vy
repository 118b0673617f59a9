#pragma version 0.4.3
"""
@notice A venue that takes and pays what it is told to, and can call back first.
"""

from ethereum.ercs import IERC20

takes: uint256
pays: uint256
callback: Bytes[356]


@external
def script(takes: uint256, pays: uint256, callback: Bytes[356]):
    self.takes = takes
    self.pays = pays
    self.callback = callback


@external
def swapExactTokensForTokens(
    amountIn: uint256, minOut: uint256, path: DynArray[address, 2], to: address, deadline: uint256
):
    if len(self.callback) != 0:
        raw_call(msg.sender, self.callback)
    extcall IERC20(path[0]).transferFrom(msg.sender, self, self.takes, default_return_value=True)
    extcall IERC20(path[1]).transfer(to, self.pays, default_return_value=True)
