"""The promise, kept from token balances in exact fractions. Nothing here asks the vault."""

import math
from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction

PPM = 10**6
DAY = 86_400
SELL_OUT_ROUNDING = 2


@dataclass(frozen=True)
class Swap:
    """How the vault's balances changed. Rates are cash units for one unit of the asset."""

    cash: int
    asset: int
    true_rate: Fraction
    oracle_rate: Fraction
    moment: int

    @property
    def value(self):
        """What left the vault, at the oracle's price."""
        return max(0, -self.cash) + math.ceil(max(0, -self.asset) * self.oracle_rate)

    def loss_at(self, rate):
        """A gain counts as nothing, so it makes no room for a later theft."""
        return max(0, -(self.cash + self.asset * rate))


@dataclass
class Term:
    policy: dict
    taken: Fraction = Fraction(0)
    oracle_error: Fraction = Fraction(0)
    shortfall: Fraction = Fraction(0)
    turnover_by_day: Counter = field(default_factory=Counter)
    sold_out: int = 0

    @property
    def bound(self):
        policy = self.policy
        sell_out = Fraction(self.sold_out * policy["sellOutSlippagePpm"], PPM) + SELL_OUT_ROUNDING
        return (
            policy["shortfallBudget"]
            + (sell_out if self.sold_out else 0)
            + self.oracle_error * (policy["termTurnover"] + self.sold_out)
        )

    def enter_trade(self, swap):
        policy, day, shortfall = self.policy, swap.moment // DAY, swap.loss_at(swap.oracle_rate)
        self._enter(swap)
        self.shortfall += shortfall
        self.turnover_by_day[day] += swap.value
        assert swap.moment < policy["expiry"], "a trade after expiry"
        assert swap.value <= policy["maxTrade"], "a trade over the size"
        assert self.turnover_by_day[day] <= policy["dailyTurnover"], "over the day's turnover"
        assert self.turnover_by_day.total() <= policy["termTurnover"], "over the term's turnover"
        assert shortfall * PPM <= swap.value * policy["maxSlippagePpm"], "over the slippage limit"
        assert self.shortfall <= policy["shortfallBudget"], "over the shortfall budget"

    def enter_sell_out(self, swap):
        self._enter(swap)
        self.sold_out = swap.value
        limit = Fraction(swap.value * self.policy["sellOutSlippagePpm"], PPM) + SELL_OUT_ROUNDING
        assert swap.asset < 0 <= swap.cash, "a sell-out that is no sale"
        assert swap.loss_at(swap.oracle_rate) <= limit, "over the sell-out's limit"

    def _enter(self, swap):
        assert not self.sold_out, "a swap after the sell-out"
        self.taken += swap.loss_at(swap.true_rate)
        self.oracle_error = max(self.oracle_error, abs(swap.true_rate / swap.oracle_rate - 1))
