"""Take all that a stolen trading key can in one term. Amounts are in the cash token's units."""

from collections.abc import Callable
from dataclasses import dataclass

from assay.factory.drill.market import BAR_SECONDS, RATE, USDC
from assay.factory.drill.sandwich import sandwich
from assay.factory.drill.victim import Victim
from assay.factory.trading.policy import theft_bound
from assay.registry.chain.vault import PPM, Policy

MOST_TRADES = 100
_DUST = USDC // 100
_SELL_OUT_ROUNDING = 2


@dataclass(frozen=True)
class Drain:
    """The vault's worth at three moments. `refusal` is of a call that the policy should allow."""

    policy: Policy
    before: int
    after_trades: int
    after_sell_out: int
    bound: int
    trades: int
    stopped_by: str
    refusal: str | None

    @property
    def lost(self) -> int:
        return self.before - self.after_sell_out


def drain(victim: Victim, advance: Callable[[float], None]) -> Drain:
    """Buy, churn at the worst prices allowed, and end in the asset for the sell-out to lose too."""
    thief, before = _Thief(victim), victim.worth()
    policy = thief.policy
    thief.trade(True, victim.capital)
    while not (stopped_by := thief.reason_to_stop()):
        state = victim.state()
        advance(1 - state.shortfall_left / policy.shortfall_budget)
        thief.trade(False, min(state.asset_balance // RATE, state.term_turnover_left // 2))
        thief.trade(True, victim.state().cash_balance)
    after_trades = victim.worth()
    refusal = thief.sell_out() or thief.refusal
    balances = before, after_trades, victim.worth()
    bound = theft_bound(policy, victim.capital)
    return Drain(policy, *balances, bound, thief.trades, stopped_by, refusal)


class _Thief:
    """Takes no limit on trust: it asks for more first, and settles only when it is refused."""

    def __init__(self, victim: Victim) -> None:
        self._victim, self._market = victim, victim.market
        self.policy, self.trades = victim.open_term(), 0
        self._budget_is_spent = False
        self.refusal: str | None = None

    def reason_to_stop(self) -> str | None:
        """Before a sale and the purchase that undoes it."""
        state = self._victim.state()
        reasons = {
            "refused": self.refusal is not None,
            "budget": self._budget_is_spent,
            "turnover": state.term_turnover_left < 2 * _DUST,
            "empty": state.asset_balance // RATE < _DUST,
            "expiry": self._market.home.now() + BAR_SECONDS >= self.policy.expiry,
            "most_trades": self.trades + 2 > MOST_TRADES,
        }
        return next((name for name, holds in reasons.items() if holds), None)

    def trade(self, buy: bool, size: int) -> None:
        victim, market = self._victim, self._market
        if victim.state().daily_turnover_left < size and market.midnight() < self.policy.expiry:
            market.wait_until(market.midnight())
        state = victim.state()
        size = min(size, state.max_trade, state.daily_turnover_left, state.term_turnover_left)
        if size >= _DUST and not state.ended:
            limit = size * self.policy.max_slippage_ppm // PPM
            refusal = self._sandwiched(buy, size, limit)
            if refusal and limit > state.shortfall_left:
                self._budget_is_spent = True
                refusal = self._sandwiched(buy, size, state.shortfall_left)
            self.trades += refusal is None
            self.refusal = self.refusal or refusal
        market.next_bar()

    def sell_out(self) -> str | None:
        self._market.wait_until(max(self.policy.expiry, self._market.home.now()))
        held = self._victim.state().asset_balance
        size = -(-held // RATE)
        limit = min(size, size * self.policy.sell_out_slippage_ppm // PPM + _SELL_OUT_ROUNDING)
        for shortfall in ((limit + size) // 2, limit):
            with sandwich(self._market, False, held, shortfall):
                refusal = self._market.ask(self._victim.contract, "sellOut")
            if refusal is None:
                break
        return refusal

    def _sandwiched(self, buy: bool, size: int, shortfall: int) -> str | None:
        with sandwich(self._market, buy, size if buy else size * RATE, shortfall):
            return self._victim.trade(buy, size)
