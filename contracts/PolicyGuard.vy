#pragma version 0.4.3
#pragma evm-version cancun
"""
@title PolicyGuard
@notice The vault of one code hash. The trading key picks a side and an amount; the vault builds
        the swap and holds it to the policy of the current term.
@dev Assumptions about tokens:
     - They have 6 to 18 decimals. `transfer`, `transferFrom` and `approve` may return nothing.
     - A transfer moves exactly its amount, and balances change in no other way: no fee on
       transfer and no rebasing.
     Assumptions about the oracle:
     - It has Pyth's `getPriceUnsafe`, and quotes one whole asset token in whole cash tokens with
       an exponent from -30 to 6.
     - The trading key cannot set the price. Any error in it adds to the bound on loss.
     Nothing is assumed about the venue: it is approved for one swap's input, and only the
     vault's own balances say what came back.
"""

from ethereum.ercs import IERC20
from ethereum.ercs import IERC20Detailed

from . import refusals


struct Price:
    price: int64
    conf: uint64
    expo: int32
    publishTime: uint256


interface Oracle:
    def getPriceUnsafe(id: bytes32) -> Price: view


interface Registry:
    def isDemoted(codeHash: bytes32) -> bool: view
    def countFunding(codeHash: bytes32, amount: uint256): nonpayable
    def demoteByVault(codeHash: bytes32, reason: String[193]): nonpayable


interface Venue:
    def swapExactTokensForTokens(
        amountIn: uint256,
        amountOutMin: uint256,
        path: DynArray[address, 2],
        to: address,
        deadline: uint256,
    ): nonpayable


# Amounts are in cash units, times in seconds, and ppm is parts per million.
struct Policy:
    venue: address
    expiry: uint256
    maxTrade: uint256
    dailyTurnover: uint256
    termTurnover: uint256
    shortfallBudget: uint256
    maxSlippagePpm: uint256
    sellOutSlippagePpm: uint256
    maxDrawdownPpm: uint256
    maxPriceAge: uint256
    maxConfidencePpm: uint256


struct State:
    assetBalance: uint256
    cashBalance: uint256
    expiry: uint256
    # No term is running: none was opened, or it expired, sold out or met a demotion.
    ended: bool
    maxTrade: uint256
    dailyTurnoverLeft: uint256
    termTurnoverLeft: uint256
    shortfallLeft: uint256
    lastBar: uint256
    lastTradeAt: uint256
    demoted: bool


# What a drawdown is measured from. A withdrawal may not ask the oracle, so what the owner took
# is noted here and valued later.
struct Baseline:
    capital: uint256
    cashWithdrawn: uint256
    assetWithdrawn: uint256
    assetWithdrawnValue: uint256


event Funded:
    amount: uint256


event TermOpened:
    term: indexed(uint256)
    policy: Policy
    value: uint256


event Traded:
    buy: bool
    amountIn: uint256
    amountOut: uint256
    value: uint256
    shortfall: uint256
    barTime: uint256
    sellOut: bool


# `taken` is the part that the vault traded with. The rest had come by plain transfers.
event Withdrawn:
    token: indexed(address)
    amount: uint256
    taken: uint256


PPM: constant(uint256) = 10**6
DAY_SECONDS: constant(uint256) = 86400
# A rate is cash units per asset unit times RATE_SCALE: exact for every accepted exponent.
RATE_DECIMALS: constant(int256) = 42
RATE_SCALE: constant(uint256) = 10**42
# The vault rounds a sale's value up and the venue rounds its proceeds down. Without room for
# that, dust could never be sold out.
SELL_OUT_ROUNDING: constant(uint256) = 2

registry: public(immutable(address))
codeHash: public(immutable(bytes32))
owner: public(immutable(address))
trader: public(immutable(address))
asset: public(immutable(address))
cash: public(immutable(address))
oracle: public(immutable(address))
priceId: public(immutable(bytes32))
barSeconds: public(immutable(uint256))
RATE_EXPONENT: immutable(int256)
CASH_TO_18_DECIMALS: immutable(uint256)

policy: public(Policy)
term: public(uint256)

# Only what came through `fund` or a swap is traded, so a plain transfer to the vault cannot get
# round the registry's cap or hide a drawdown.
held: HashMap[address, uint256]
soldOut: bool
termTurnoverLeft: uint256
shortfallLeft: uint256
turnoverByDay: HashMap[uint256, HashMap[uint256, uint256]]
lastBar: uint256
lastTradeAt: uint256
lastRate: uint256
baseline: Baseline
# Vyper's own lock reverts without a name.
entered: transient(bool)


@deploy
def __init__(
    registry_: address,
    codeHash_: bytes32,
    owner_: address,
    trader_: address,
    asset_: address,
    cash_: address,
    oracle_: address,
    priceId_: bytes32,
    barSeconds_: uint256,
):
    assert owner_ != empty(address) and trader_ != empty(address), "zero_address"
    assert owner_ != trader_, "trader_is_owner"
    assert asset_ != cash_, "same_token"
    assert barSeconds_ != 0, "zero_bar_seconds"
    for dependency: address in [registry_, asset_, cash_, oracle_]:
        assert dependency.is_contract, "not_a_contract"
    assetDecimals: uint8 = staticcall IERC20Detailed(asset_).decimals()
    cashDecimals: uint8 = staticcall IERC20Detailed(cash_).decimals()
    for decimals: uint8 in [assetDecimals, cashDecimals]:
        assert decimals >= 6 and decimals <= 18, "unsupported_decimals"

    registry = registry_
    codeHash = codeHash_
    owner = owner_
    trader = trader_
    asset = asset_
    cash = cash_
    oracle = oracle_
    priceId = priceId_
    barSeconds = barSeconds_
    RATE_EXPONENT = RATE_DECIMALS + convert(cashDecimals, int256) - convert(assetDecimals, int256)
    CASH_TO_18_DECIMALS = 10 ** convert(18 - cashDecimals, uint256)


@external
def fund(amount: uint256):
    self._enter()
    assert msg.sender == owner, "funding_needs_owner"
    assert amount != 0, "zero_amount"

    self.held[cash] += amount
    self.baseline.capital += amount
    extcall Registry(registry).countFunding(codeHash, amount * CASH_TO_18_DECIMALS)

    log Funded(amount=amount)
    before: uint256 = self._balance(cash)
    assert extcall IERC20(cash).transferFrom(
        owner, self, amount, default_return_value=True
    ), "transfer_failed"
    assert self._balance(cash) == before + amount, "transfer_inexact"
    self.entered = False


@external
def openTerm(policy: Policy):
    """
    @notice Replace the term, running or not. A vault that holds the asset needs a valid price.
    """
    self._enter()
    assert msg.sender == owner, "policy_needs_owner"
    assert not self._demoted(), "demoted"
    assert policy.venue.is_contract, "not_a_contract"
    assert policy.expiry > block.timestamp, refusals.under(
        "expiry_in_past", policy.expiry, block.timestamp + 1
    )
    ppm: uint256 = max(
        max(policy.maxSlippagePpm, policy.sellOutSlippagePpm),
        max(policy.maxDrawdownPpm, policy.maxConfidencePpm),
    )
    assert ppm <= PPM, refusals.over("ppm_too_large", ppm, PPM)

    self.policy = policy
    self.term += 1
    self.soldOut = False
    self.termTurnoverLeft = policy.termTurnover
    self.shortfallLeft = policy.shortfallBudget
    opening: uint256 = self.held[cash]
    if self.held[asset] != 0:
        self.lastRate = self._rate()
        opening += self._valueDown(self.held[asset], self.lastRate)
    self.baseline = empty(Baseline)
    self.baseline.capital = opening

    log TermOpened(term=self.term, policy=policy, value=opening)
    self.entered = False


@external
def withdraw(token: address, amount: uint256):
    """
    @notice Send any token to the owner. It depends on no oracle, registry or term.
    @dev Tokens that arrived by a plain transfer leave first.
    """
    self._enter()
    assert msg.sender == owner, "withdrawal_needs_owner"
    available: uint256 = self._balance(token)
    assert amount <= available, refusals.over("insufficient_balance", amount, available)

    taken: uint256 = self.held[token] - min(self.held[token], available - amount)
    self.held[token] -= taken
    if token == cash:
        self.baseline.cashWithdrawn += taken
    elif token == asset:
        self.baseline.assetWithdrawn += taken
        # Unchecked, so that no price, however absurd, can block a withdrawal.
        self.baseline.assetWithdrawnValue += unsafe_mul(taken, self.lastRate) // RATE_SCALE

    log Withdrawn(token=token, amount=amount, taken=taken)
    assert extcall IERC20(token).transfer(
        owner, amount, default_return_value=True
    ), "transfer_failed"
    self.entered = False


@external
def trade(buy: bool, amountIn: uint256, barTime: uint256):
    """
    @param amountIn Cash for a buy, asset for a sale.
    @param barTime When the bar that the trade answers opened.
    """
    self._enter()
    assert msg.sender == trader, "not_trader"
    term: uint256 = self.term
    assert term != 0, "no_term"
    assert not self._demoted(), "demoted"
    assert not self.soldOut, "term_ended"
    assert block.timestamp < self.policy.expiry, refusals.over(
        "term_expired", block.timestamp, self.policy.expiry - 1
    )
    self._checkBar(barTime)
    assert amountIn != 0, "zero_amount"
    available: uint256 = self.held[cash if buy else asset]
    # A sale is checked before it is valued, which could overflow. A purchase meets the policy
    # first, so that one over a limit is refused by that limit's name.
    assert buy or amountIn <= available, refusals.over("insufficient_balance", amountIn, available)

    rate: uint256 = self._rate()
    size: uint256 = amountIn if buy else self._valueUp(amountIn, rate)
    assert size <= self.policy.maxTrade, refusals.over(
        "trade_too_large", size, self.policy.maxTrade
    )
    left: uint256 = self.termTurnoverLeft
    assert size <= left, refusals.over("term_turnover_exceeded", size, left)
    leftToday: uint256 = self._dailyTurnoverLeft()
    assert size <= leftToday, refusals.over("daily_turnover_exceeded", size, leftToday)
    assert amountIn <= available, refusals.over("insufficient_balance", amountIn, available)

    self.termTurnoverLeft = left - size
    self.turnoverByDay[term][block.timestamp // DAY_SECONDS] += size
    self.lastBar = barTime
    self.lastTradeAt = block.timestamp
    self.lastRate = rate
    amountOut: uint256 = self._swap(buy, amountIn)

    # A fill better than the oracle counts as zero, so gains never refill the budget.
    shortfall: uint256 = size - min(size, self._valueDown(amountOut, rate) if buy else amountOut)
    limit: uint256 = size * self.policy.maxSlippagePpm // PPM
    assert shortfall <= limit, refusals.over("slippage_too_high", shortfall, limit)
    left = self.shortfallLeft
    assert shortfall <= left, refusals.over("shortfall_budget_exceeded", shortfall, left)
    self.shortfallLeft = left - shortfall

    log Traded(
        buy=buy,
        amountIn=amountIn,
        amountOut=amountOut,
        value=size,
        shortfall=shortfall,
        barTime=barTime,
        sellOut=False,
    )
    self.entered = False


@external
def sellOut():
    """
    @notice Sell all the asset and end the term, once ordinary trades may be unable to.
    """
    self._enter()
    assert msg.sender == trader, "not_trader"
    amountIn: uint256 = self.held[asset]
    assert amountIn != 0, "nothing_to_sell"
    size: uint256 = self._valueUp(amountIn, self._rate())
    assert (
        block.timestamp >= self.policy.expiry
        or size > self.termTurnoverLeft
        or size * self.policy.maxSlippagePpm // PPM > self.shortfallLeft
        or self._demoted()
    ), "term_still_running"

    self.soldOut = True
    amountOut: uint256 = self._swap(False, amountIn)

    shortfall: uint256 = size - min(size, amountOut)
    limit: uint256 = size * self.policy.sellOutSlippagePpm // PPM + SELL_OUT_ROUNDING
    assert shortfall <= limit, refusals.over("slippage_too_high", shortfall, limit)

    log Traded(
        buy=False,
        amountIn=amountIn,
        amountOut=amountOut,
        value=size,
        shortfall=shortfall,
        barTime=0,
        sellOut=True,
    )
    self.entered = False


@external
def demoteOnDrawdown():
    """
    @notice Demote the hash if the term has lost more than `maxDrawdownPpm` of its capital: the
            value at its opening plus funding since. Withdrawals count as still held.
    """
    self._enter()
    assert self.term != 0, "no_term"
    assert not self._demoted(), "demoted"

    baseline: Baseline = self.baseline
    worth: uint256 = self.held[cash] + baseline.cashWithdrawn
    if self.held[asset] != 0 or baseline.assetWithdrawn != 0:
        rate: uint256 = self._rate()
        worth += self._valueUp(self.held[asset], rate)
        # Today's price keeps a withdrawal from showing as a loss. The price last seen before it
        # keeps a later fall, which the vault did not suffer, from showing as one.
        worth += max(self._valueUp(baseline.assetWithdrawn, rate), baseline.assetWithdrawnValue)
    loss: uint256 = baseline.capital - min(baseline.capital, worth)
    limit: uint256 = baseline.capital * self.policy.maxDrawdownPpm // PPM
    assert loss > limit, refusals.under("drawdown_within_limit", loss, limit + 1)

    extcall Registry(registry).demoteByVault(codeHash, refusals.over("drawdown", loss, limit))
    self.entered = False


@external
@view
def state() -> State:
    demoted: bool = self._demoted()
    return State(
        assetBalance=self.held[asset],
        cashBalance=self.held[cash],
        expiry=self.policy.expiry,
        ended=demoted or self.soldOut or block.timestamp >= self.policy.expiry,
        maxTrade=self.policy.maxTrade,
        dailyTurnoverLeft=self._dailyTurnoverLeft(),
        termTurnoverLeft=self.termTurnoverLeft,
        shortfallLeft=self.shortfallLeft,
        lastBar=self.lastBar,
        lastTradeAt=self.lastTradeAt,
        demoted=demoted,
    )


@internal
def _enter():
    assert not self.entered, "reentered"
    self.entered = True


@internal
def _swap(buy: bool, amountIn: uint256) -> uint256:
    tokenIn: address = cash if buy else asset
    tokenOut: address = asset if buy else cash
    venue: address = self.policy.venue
    inBefore: uint256 = self._balance(tokenIn)
    outBefore: uint256 = self._balance(tokenOut)

    assert extcall IERC20(tokenIn).approve(
        venue, amountIn, default_return_value=True
    ), "approve_failed"
    # No minimum is passed: the caller checks the proceeds, and its refusal has the figures.
    extcall Venue(venue).swapExactTokensForTokens(
        amountIn, 0, [tokenIn, tokenOut], self, block.timestamp
    )

    # Taking the whole input also uses up the approval.
    outAfter: uint256 = self._balance(tokenOut)
    assert self._balance(tokenIn) + amountIn == inBefore and outAfter >= outBefore, "swap_inexact"
    self.held[tokenIn] -= amountIn
    self.held[tokenOut] += outAfter - outBefore
    return outAfter - outBefore


@internal
@view
def _checkBar(barTime: uint256):
    latest: uint256 = block.timestamp - barSeconds
    assert barTime <= latest, refusals.over("bar_not_closed", barTime, latest)
    tradedAt: uint256 = self.lastTradeAt
    if tradedAt != 0:
        earliest: uint256 = self.lastBar + barSeconds
        assert barTime >= earliest, refusals.under("bar_already_traded", barTime, earliest)
        # A bar that had closed by the last trade is spent, or idle bars could be saved up.
        earliest = tradedAt - barSeconds + 1
        assert barTime >= earliest, refusals.under("bar_too_old", barTime, earliest)


@internal
@view
def _rate() -> uint256:
    quote: Price = staticcall Oracle(oracle).getPriceUnsafe(priceId)
    assert quote.price > 0 and quote.expo >= -30 and quote.expo <= 6, "price_invalid"
    # As in Pyth, a price dated ahead of the block is as doubtful as one dated behind it.
    age: uint256 = max(block.timestamp, quote.publishTime) - min(block.timestamp, quote.publishTime)
    assert age <= self.policy.maxPriceAge, refusals.over(
        "price_stale", age, self.policy.maxPriceAge
    )
    price: uint256 = convert(quote.price, uint256)
    conf: uint256 = convert(quote.conf, uint256)
    limit: uint256 = price * self.policy.maxConfidencePpm // PPM
    assert conf <= limit, refusals.over("price_uncertain", conf, limit)
    return price * 10 ** convert(RATE_EXPONENT + convert(quote.expo, int256), uint256)


@internal
@view
def _dailyTurnoverLeft() -> uint256:
    return self.policy.dailyTurnover - self.turnoverByDay[self.term][block.timestamp // DAY_SECONDS]


@internal
@view
def _demoted() -> bool:
    return staticcall Registry(registry).isDemoted(codeHash)


@internal
@view
def _balance(token: address) -> uint256:
    return staticcall IERC20(token).balanceOf(self)


@internal
@pure
def _valueDown(amount: uint256, rate: uint256) -> uint256:
    return amount * rate // RATE_SCALE


@internal
@pure
def _valueUp(amount: uint256, rate: uint256) -> uint256:
    return (amount * rate + RATE_SCALE - 1) // RATE_SCALE
