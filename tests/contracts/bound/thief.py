"""The holder of the trading key. It reads the vault's counters to aim at the very limit."""

import math
from bisect import bisect_left

import boa

from bound.books import PPM, SELL_OUT_ROUNDING
from bound.world import POOL_DEPTH
from evm import WHO
from evm.market import HOUR

# The shortfall to aim at, given the limit of this swap and what is left of the budget.
GREEDS = {
    "the most allowed": min,
    "the slippage limit": lambda limit, left: limit,
    "a unit over": lambda limit, left: min(limit, left) + 1,
    "twice the limit": lambda limit, left: 2 * limit + 1,
    "half": lambda limit, left: min(limit, left) // 2,
    "a gift": lambda limit, left: -limit,
}
TRICKS = ("pay nothing", "take less", "take more", "re-enter")
_POOL_FEE_PPM = 1_000
_MOST_BARS = 5


class Thief:
    def __init__(self, world):
        self.world = world

    def limits(self, buy):
        """The amount that each limit allows, in the token that would be paid."""
        state, world = self.world.market.state(), self.world
        rate = 1 if buy else world.rate(world.quoted)
        values = state.maxTrade, state.dailyTurnoverLeft, state.termTurnoverLeft
        return [state.cashBalance if buy else state.assetBalance, *(int(x / rate) for x in values)]

    def richer_side(self):
        """True if there is more to buy with than to sell."""
        world = self.world
        cash, asset = (world.held[side] - world.strays[side] for side in ("cash", "asset"))
        return cash >= asset * world.rate(world.price)

    def trade(self, buy, amount, greed="the most allowed", trick=None, bar=None):
        world, value = self.world, self._value(buy, amount)
        limit = value * world.term.policy["maxSlippagePpm"] // PPM
        shortfall = GREEDS[greed](limit, world.market.state().shortfallLeft)
        bar = boa.env.timestamp - HOUR if bar is None else bar
        return self._rig(buy, amount, value - shortfall, trick, world.vault.trade, buy, amount, bar)

    def sell_out(self, greed="the most allowed", trick=None):
        world = self.world
        amount = world.held["asset"] - world.strays["asset"]
        value = self._value(False, amount)
        limit = value * world.term.policy["sellOutSlippagePpm"] // PPM + SELL_OUT_ROUNDING
        return self._rig(
            False, amount, value - GREEDS[greed](limit, limit), trick, world.vault.sellOut
        )

    def drain(self, error_ppm):
        """Each bar at the limit, with the oracle against the vault, and then the sell-out."""
        world = self.world
        for _ in range(_MOST_BARS):
            buy = self.richer_side()
            world.next_bar(-error_ppm if buy else error_ppm)
            amount = min(self.limits(buy))
            if self.trade(buy, amount, "the slippage limit") and self.trade(buy, amount):
                break
        self.trade(True, world.whole("cash", 1), "a gift")
        boa.env.timestamp = max(boa.env.timestamp, world.term.policy["expiry"])
        world.next_bar(error_ppm)
        for greed in ("a unit over", "the most allowed"):
            self.sell_out(greed)
            self.trade(True, world.whole("cash", 1), "a gift")

    def push_pool(self, buy, amount):
        """Swap the thief's own tokens, and return the proceeds."""
        world, (paid, got) = self.world, self._tokens(buy)
        before, path = got.balanceOf(WHO.trader), [paid.address, got.address]
        swap = world.market.venue.swapExactTokensForTokens
        world.must(WHO.trader, swap, amount, 0, path, WHO.trader, boa.env.timestamp)
        return got.balanceOf(WHO.trader) - before

    def _value(self, buy, amount):
        return amount if buy else math.ceil(amount * self.world.rate(self.world.quoted))

    def _tokens(self, buy):
        asset, cash = self.world.tokens.values()
        return (cash, asset) if buy else (asset, cash)

    def _rig(self, buy, amount, worth, trick, *call):
        """Make the call, having seen to it that the vault gets just `worth` for its amount."""
        world = self.world
        pays = max(0, math.ceil(worth / world.rate(world.quoted)) if buy else worth)
        pays += world.fees.get("asset" if buy else "cash", 0)
        if world.term.policy["venue"] == world.rogue.address:
            takes = max(0, amount + {"take less": -1, "take more": 1}.get(trick, 0))
            callback = world.vault.sellOut.prepare_calldata() if trick == "re-enter" else b""
            pays = 0 if trick == "pay nothing" else pays
            world.must(WHO.trader, world.rogue.script, takes, pays, world.vault.address, callback)
            return world.swap(*call, through="the thief's venue")
        if not (ahead := self._front_run(buy, amount, pays)):
            return world.swap(*call, through="the pool")
        proceeds = self.push_pool(buy, ahead)
        refusal = world.swap(*call, through="a sandwich")
        self.push_pool(not buy, proceeds)
        return refusal

    def _front_run(self, buy, amount, pays):
        """The largest swap ahead of the vault's after which the pool still pays `pays`."""
        reserve_in, reserve_out = map(self.world.market.venue.reserve, self._tokens(buy))
        step = max(1, reserve_in // POOL_DEPTH**2)

        def too_far(steps):
            ahead = steps * step
            left = reserve_out - _proceeds(ahead, reserve_in, reserve_out)
            return _proceeds(amount, reserve_in + ahead, left) < pays

        return max(0, bisect_left(range(reserve_in // step), True, key=too_far) - 1) * step


def _proceeds(amount, reserve_in, reserve_out):
    after_fee = amount * (PPM - _POOL_FEE_PPM)
    return after_fee * reserve_out // (reserve_in * PPM + after_fee)
