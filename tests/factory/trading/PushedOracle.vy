#pragma version 0.4.3
#pragma evm-version cancun
# Pyth's interface: anyone may bring an update, for a fee. Ours is three words, and unsigned.

struct Price:
    price: int64
    conf: uint64
    expo: int32
    publishTime: uint256

prices: HashMap[bytes32, Price]


@external
@view
def getUpdateFee(updates: DynArray[Bytes[96], 4]) -> uint256:
    return 7 * len(updates)


@external
@payable
def updatePriceFeeds(updates: DynArray[Bytes[96], 4]):
    assert msg.value >= 7 * len(updates), "InsufficientFee"
    for update: Bytes[96] in updates:
        self.prices[extract32(update, 0)] = Price(
            price=extract32(update, 32, output_type=int64),
            conf=0,
            expo=-8,
            publishTime=extract32(update, 64, output_type=uint256),
        )


@external
@view
def getPriceUnsafe(id: bytes32) -> Price:
    assert self.prices[id].publishTime != 0, "PriceFeedNotFound"
    return self.prices[id]
