#pragma version 0.4.3


interface Probe:
    def descend(depth: uint256): nonpayable


event Noted:
    key: indexed(uint256)
    value: uint256


slots: public(HashMap[uint256, uint256])


@external
def note(key: uint256, amount: uint256):
    self.slots[key] = amount
    log Noted(key=key, value=amount)
    assert amount <= 100, "too_large: over 100"


@external
def fill(amount: uint256):
    for key: uint256 in range(100):
        self.slots[key] = amount


@external
def descend(depth: uint256):
    if depth != 0:
        extcall Probe(self).descend(depth - 1)
        return
    for key: uint256 in range(100):
        self.slots[key] = 1


@external
@view
def context() -> (uint256, uint256, uint256, bytes32):
    return block.timestamp, block.number, chain.id, blockhash(block.number - 1)
