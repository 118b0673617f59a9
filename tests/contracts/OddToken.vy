#pragma version 0.4.3
"""
@notice A token that returns nothing, as USDT does, and can be told to misbehave.
"""

decimals: public(immutable(uint8))
balanceOf: public(HashMap[address, uint256])
allowance: public(HashMap[address, HashMap[address, uint256]])
fee: uint256
returnsFalse: bool


@deploy
def __init__(decimals_: uint8):
    decimals = decimals_


@external
def configure(fee: uint256, returnsFalse: bool):
    self.fee = fee
    self.returnsFalse = returnsFalse


@external
def mint(to: address, amount: uint256):
    self.balanceOf[to] += amount


@external
def burn(holder: address, amount: uint256):
    self.balanceOf[holder] -= amount


@external
@raw_return
def approve(spender: address, amount: uint256) -> Bytes[32]:
    self.allowance[msg.sender][spender] = amount
    return self._answer()


@external
@raw_return
def transfer(to: address, amount: uint256) -> Bytes[32]:
    self.balanceOf[msg.sender] -= amount
    self.balanceOf[to] += amount - min(amount, self.fee)
    return self._answer()


@external
@raw_return
def transferFrom(payer: address, to: address, amount: uint256) -> Bytes[32]:
    assert amount <= self.allowance[payer][msg.sender], "insufficient_allowance"
    self.allowance[payer][msg.sender] -= amount
    self.balanceOf[payer] -= amount
    self.balanceOf[to] += amount - min(amount, self.fee)
    return self._answer()


@internal
def _answer() -> Bytes[32]:
    if self.returnsFalse:
        return abi_encode(False)
    return b""
