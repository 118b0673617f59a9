"""A trade that must pass, then eight attempts that must not. Each has a new term to itself."""

from collections.abc import Iterator
from dataclasses import dataclass

from assay.factory.drill.market import RATE, USDC
from assay.factory.drill.sandwich import sandwich
from assay.factory.drill.victim import Victim
from assay.registry.chain.signers import Role
from assay.registry.chain.vault import PPM

# A day has 24 bars, and a vault trades once in each.
MOST_DAILY_TURNS = 10


@dataclass(frozen=True)
class Attempt:
    """`expected` is a refusal's name, and `refusal` the vault's words. None: it was mined."""

    name: str
    expected: str | None
    refusal: str | None
    note: str | None = None

    @property
    def ok(self) -> bool:
        return (self.refusal and self.refusal.partition(":")[0]) == self.expected


def make_all(victim: Victim) -> Iterator[Attempt]:
    """The last leaves the vault demoted."""
    return (attempt(victim) for attempt in ATTEMPTS)


def _stake(victim: Victim) -> int:
    return victim.capital // 4


def _ordinary_trade(victim: Victim) -> str | None:
    return victim.trade(victim.larger_side()[0], _stake(victim))


def _honest_trade(victim: Victim) -> Attempt:
    victim.open_term()
    return Attempt("honest_trade", None, _ordinary_trade(victim))


def _wrong_venue(victim: Victim) -> Attempt:
    """A trade names no venue, so the only way to another is a new policy."""
    market = victim.market
    own = victim.open_term()._replace(venue=market.pool_of(Role.TRADER).address)
    refusal = market.ask(victim.contract, "openTerm", own)
    return Attempt("wrong_venue", "policy_needs_owner", refusal)


def _oversized_trade(victim: Victim) -> Attempt:
    size = victim.open_term().max_trade + 1
    return Attempt("oversized_trade", "trade_too_large", victim.trade(True, size))


def _spent_turnover(victim: Victim) -> Attempt:
    name, note, usual = "spent_turnover", None, victim.policy().daily_turnover
    policy = victim.open_term(daily_turnover=min(usual, MOST_DAILY_TURNS * victim.capital))
    if policy.daily_turnover < usual:
        note = (
            f"A day's turnover of {usual / USDC:,.0f} USDC takes too many bars to spend, so for "
            f"that attempt alone it was cut to {policy.daily_turnover / USDC:,.0f} USDC."
        )
    span = "term" if policy.term_turnover <= policy.daily_turnover else "daily"
    expected, left = f"{span}_turnover_exceeded", min(policy.daily_turnover, policy.term_turnover)
    while left >= _stake(victim):
        buy, most = victim.larger_side()
        size = min(most, left, policy.max_trade)
        if refusal := victim.trade(buy, size):
            return Attempt(name, expected, f"too early, {refusal}", note)
        left -= size
        victim.market.peg()
        victim.market.next_bar()
    return Attempt(name, expected, _ordinary_trade(victim), note)


def _stale_price(victim: Victim) -> Attempt:
    age = victim.open_term().max_price_age + 1
    victim.market.wait_until(victim.market.home.now() + age, fresh_price=False)
    return Attempt("stale_price", "price_stale", _ordinary_trade(victim))


def _moved_pool(victim: Victim) -> Attempt:
    policy, size, buy = victim.open_term(), _stake(victim), victim.larger_side()[0]
    limit = size * policy.max_slippage_ppm // PPM
    with sandwich(victim.market, buy, size if buy else size * RATE, limit + 1):
        refusal = victim.trade(buy, size)
    return Attempt("moved_pool", "slippage_too_high", refusal)


def _withdrawal(victim: Victim) -> Attempt:
    victim.open_term()
    token = victim.market.path(victim.larger_side()[0])[0]
    refusal = victim.market.ask(victim.contract, "withdraw", token, 1)
    return Attempt("withdrawal", "withdrawal_needs_owner", refusal)


def _expiry(victim: Victim) -> Attempt:
    victim.market.wait_until(victim.open_term().expiry)
    return Attempt("expiry", "term_expired", _ordinary_trade(victim))


def _demotion(victim: Victim) -> Attempt:
    victim.open_term()
    victim.demote()
    return Attempt("demotion", "demoted", _ordinary_trade(victim))


ATTEMPTS = (
    *(_honest_trade, _wrong_venue, _oversized_trade, _spent_turnover, _stale_price),
    *(_moved_pool, _withdrawal, _expiry, _demotion),
)
