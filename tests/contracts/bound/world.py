"""One vault and all around it. Each call to the vault is entered in the books and checked."""

from collections import Counter
from fractions import Fraction

import boa

from bound.books import PPM, Swap, Term
from evm import WHO, deploy, reason_in
from evm.market import HOUR, PRICE_ID, new_market

EXPONENT = -8
PLENTY = 10**36
POOL_DEPTH = 10**6


def deployed(asset, cash):
    """A market and the thief's own venue. A token is (decimals, odd).

    An odd one returns nothing and can be given a fee.
    """
    market = new_market(asset=_token(*asset), cash=_token(*cash), term=False)
    rogue = deploy("ScriptedVenue")
    for token in (market.asset, market.cash):
        for holder in (WHO.owner, WHO.trader, rogue):
            token.mint(holder, PLENTY, sender=WHO.operator)
        token.approve(market.venue, PLENTY, sender=WHO.trader)
        # The most careless owner: only the vault's code keeps it from the whole wallet.
        token.approve(market.vault, PLENTY, sender=WHO.owner)
    return market, rogue


class World:
    def __init__(self, tally, market, rogue, price):
        self.tally, self.market, self.vault, self.rogue = tally, market, market.vault, rogue
        self.tokens = {"asset": market.asset, "cash": market.cash}
        self.decimals = {side: token.decimals() for side, token in self.tokens.items()}
        self.fees = {side: 0 for side, one in self.tokens.items() if hasattr(one, "configure")}
        self.held, self.strays = self.balances(self.vault), Counter()
        self.owner_holds = self.balances(WHO.owner)
        self.funded, self.demoted, self.term, self.traded_at = self.held["cash"], False, None, []
        self.first_price = self.price = int(price * 10**-EXPONENT)
        self.publish()

    def balances(self, holder):
        return {side: token.balanceOf(holder) for side, token in self.tokens.items()}

    def rate(self, price):
        return price * Fraction(10) ** (EXPONENT + self.decimals["cash"] - self.decimals["asset"])

    def whole(self, side, amount):
        """The units of a token that are worth this much whole cash."""
        cash = int(amount * 10 ** self.decimals["cash"])
        return cash if side == "cash" else int(cash / self.rate(self.price))

    def publish(self, error_ppm=0):
        """The pool goes to the true price, and the oracle to within `error_ppm` of it."""
        self.quote(self.price * PPM // (PPM + error_ppm))
        reserves = self.whole("asset", POOL_DEPTH), self.whole("cash", POOL_DEPTH)
        self.must(WHO.operator, self.market.venue.repeg, *reserves)

    def next_bar(self, error_ppm=0):
        boa.env.timestamp += HOUR
        self.publish(error_ppm)

    def quote(self, price, conf=0, age=0):
        self.quoted, self.conf, self.quoted_at = price, conf, boa.env.timestamp - age
        quote = price, conf, EXPONENT, self.quoted_at
        self.must(WHO.operator, self.market.oracle.setPrice, PRICE_ID, *quote)

    def send(self, sender, function, *arguments):
        """The name of the refusal, or None. Every refusal must have one."""
        self.tally.calls += 1
        data = function.prepare_calldata(*arguments)
        outcome = boa.env.execute_code(function.contract.address, sender=sender, data=data)
        refusal = reason_in(outcome.output).partition(":")[0] if outcome.is_error else None
        assert refusal != "", f"{function.name} reverted without a name"
        if function.contract in (self.vault, self.market.registry):
            (self.tally.refused if refusal else self.tally.passed)[refusal or function.name] += 1
        return refusal

    def must(self, sender, function, *arguments):
        refusal = self.send(sender, function, *arguments)
        assert refusal is None, f"{function.name} was refused as {refusal}"

    def open_term(self, policy):
        if not self.send(WHO.owner, self.vault.openTerm, tuple(policy.values())):
            assert not self.demoted, "a term after demotion"
            self.term = Term(policy)

    def fund(self, amount):
        if not self.send(WHO.owner, self.vault.fund, amount):
            assert not self.demoted, "funding after demotion"
            self.held["cash"] += amount
            self.owner_holds["cash"] -= amount
            self.funded += amount

    def withdraw(self, side, amount):
        self.must(WHO.owner, self.vault.withdraw, self.tokens[side].address, amount)
        self.held[side] -= amount
        self.strays[side] -= min(amount, self.strays[side])
        self.owner_holds[side] += max(0, amount - self.fees.get(side, 0))

    def stray(self, side, amount):
        self.must(WHO.operator, self.tokens[side].mint, self.vault.address, amount)
        self.held[side] += amount
        self.strays[side] += amount

    def swap(self, function, *arguments, through):
        if refusal := self.send(WHO.trader, function, *arguments):
            return refusal
        before, self.held, term = self.held, self.balances(self.vault), self.term
        changes = (self.held[side] - before[side] for side in ("cash", "asset"))
        swap = Swap(*changes, self.rate(self.price), self.rate(self.quoted), boa.env.timestamp)
        assert swap.moment - self.quoted_at <= term.policy["maxPriceAge"], "a stale price"
        assert self.conf * PPM <= self.quoted * term.policy["maxConfidencePpm"], "a vague price"
        if function.name == "sellOut":
            term.enter_sell_out(swap)
        else:
            assert not self.demoted, "a trade after demotion"
            term.enter_trade(swap)
            self.traded_at.append(swap.moment)
            recent = [moment for moment in self.traded_at if moment > swap.moment - HOUR]
            assert len(recent) <= 2, "three trades in one bar's length"
        for token in self.tokens.values():
            assert token.allowance(self.vault, term.policy["venue"]) == 0, "an approval is left"
        self._check_term()
        self._count_swap(through)
        return None

    def check(self):
        self._check_term()
        assert self.balances(self.vault) == self.held, "tokens moved outside a swap"
        assert self.balances(WHO.owner) == self.owner_holds, "the owner lost more than it funded"
        assert self.funded <= self.whole("cash", 10_000), "funding over the cap"

    def _check_term(self):
        assert self.term.taken <= self.term.bound, "the bound is broken"
        for side, amount in self.strays.items():
            assert self.held[side] >= amount, "a stray transfer was traded"

    def _count_swap(self, through):
        term, tally = self.term, self.tally
        circumstances = {
            through: True,
            "a token that returns nothing": self.fees,
            "a token that takes a fee": any(self.fees.values()),
            "a stray transfer in the vault": self.strays.total(),
        } | {f"{side} of {decimals} decimals": True for side, decimals in self.decimals.items()}
        tally.swaps.update(name for name, holds in circumstances.items() if holds)
        if term.sold_out and term.shortfall >= self.whole("cash", 1):
            oracle = "wrong" if term.oracle_error else "true"
            tally.nearest[oracle] = max(tally.nearest[oracle], float(term.taken / term.bound))


def _token(decimals, odd):
    if odd:
        return deploy("OddToken", decimals)
    return deploy("TestToken", "Token", "TKN", decimals, WHO.operator)
