"""Whatever a thief, the owner, the market and the clock can do to a vault, in any order."""

from contextlib import ExitStack
from fractions import Fraction

import boa
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from bound.books import DAY, PPM
from bound.thief import GREEDS, TRICKS, Thief
from bound.world import World, deployed
from evm import WHO
from evm.market import CODE_HASH, HOUR

STEPS = 30


def one_of(*values):
    return st.sampled_from(values)


sides = one_of("cash", "asset")
greeds = one_of(*GREEDS)
shares = one_of(PPM, PPM // 2) | st.integers(0, PPM)
# Amounts are in whole cash, of which a vault starts with 1,000.
amounts = st.fixed_dictionaries(
    {
        "maxTrade": one_of(2_000, 700, 300),
        "dailyTurnover": one_of(5_000, 1_500, 600),
        "termTurnover": one_of(2_500, 900, 6_000),
        "shortfallBudget": one_of(8, 2, 40, 0),
    }
)
ratios = st.fixed_dictionaries(
    {
        "maxSlippagePpm": one_of(5_000, 1_500, 30_000),
        "sellOutSlippagePpm": one_of(20_000, 100_000, 0),
        "maxDrawdownPpm": one_of(200_000, 2_000),
    }
)
terms = st.tuples(amounts, ratios, one_of(30 * DAY, 2 * DAY, 8 * HOUR), one_of("pool", "rogue"))


class Vault(RuleBasedStateMachine):
    def __init__(self, tally, contracts):
        super().__init__()
        self.tally, self.contracts, self.age, self._stack = tally, contracts, 0, ExitStack()
        self._stack.enter_context(boa.env.anchor())

    def teardown(self):
        self._stack.close()

    @initialize(price=one_of(2_000, 1, 60_000, Fraction(1, 50)), term=terms)
    def start(self, price, term):
        self.tally.histories += 1
        self.world = World(self.tally, *self.contracts, price)
        self.thief = Thief(self.world)
        self.renew(term)

    @invariant()
    def the_promise_holds(self):
        self.age += 1
        self.tally.steps += 1
        self.world.check()

    @rule(buy=st.booleans(), share=shares, greed=greeds, wait=one_of(True, True, False))
    def trade(self, buy, share, greed, wait):
        if wait:
            self.world.next_bar()
        self.thief.trade(buy, min(self.thief.limits(buy)) * share // PPM, greed)

    @rule(greed=greeds, trick=one_of(None, None, *TRICKS))
    def sell_out(self, greed, trick):
        self.thief.sell_out(greed, trick)

    @precondition(lambda self: not self.world.demoted)
    @rule(term=terms, error_ppm=one_of(20_000, 3_000))
    def drain_two_terms(self, term, error_ppm):
        for error in (0, error_ppm):
            self.renew(term)
            self.thief.drain(error)
        self.renew(term)

    @rule(buy=st.booleans())
    def try_bad_amounts(self, buy):
        self.world.next_bar()
        for amount in (0, *(limit + 1 for limit in self.thief.limits(buy))):
            self.thief.trade(buy, amount)

    @rule()
    def try_other_moments(self):
        boa.env.timestamp += 3 * HOUR
        self.world.publish()
        for hours_ago in (0, 3, 3, 2, 1):
            bar = boa.env.timestamp - hours_ago * HOUR
            self.thief.trade(True, self.world.whole("cash", 1), "half", bar=bar)
        self.thief.sell_out()

    @rule()
    def try_bad_prices(self):
        self.world.next_bar()
        world, buy = self.world, self.thief.richer_side()
        amount = min(self.thief.limits(buy))
        for price, conf, age in [(-1, 0, 0), (world.price, world.price, 0), (world.price, 0, 61)]:
            world.quote(price, conf, age)
            world.swap(world.vault.trade, buy, amount, boa.env.timestamp - HOUR, through="no rig")
        world.publish()

    @precondition(lambda self: self.world.term.policy["venue"] == self.world.rogue.address)
    @rule()
    def try_venue_tricks(self):
        self.world.next_bar()
        buy = self.thief.richer_side()
        for trick in TRICKS:
            self.thief.trade(buy, min(self.thief.limits(buy)) // 2, trick=trick)

    @rule()
    def try_other_roles(self):
        for name, arguments in self.world.market.vault_calls().items():
            if name != "demoteOnDrawdown":
                sender = WHO.stranger if name in ("trade", "sellOut") else WHO.trader
                refusal = self.world.send(sender, getattr(self.world.vault, name), *arguments)
                assert refusal, f"{name} served the wrong role"

    @rule(buy=st.booleans(), amount=one_of(1_000, 30_000))
    def move_the_pool(self, buy, amount):
        self.thief.push_pool(buy, self.world.whole("cash" if buy else "asset", amount))

    @rule(percent=st.integers(30, 300), error_ppm=st.integers(-50_000, 50_000) | st.just(0))
    def move_the_market(self, percent, error_ppm):
        self.world.price = self.world.first_price * percent // 100
        self.world.next_bar(error_ppm)

    @rule(seconds=one_of(1, 61, HOUR - 1, DAY, 3 * DAY), publish=st.booleans())
    def wait(self, seconds, publish):
        boa.env.timestamp += seconds
        if publish:
            self.world.publish()

    @rule(term=terms)
    def renew(self, term):
        world, (amounts, ratios, seconds, venue) = self.world, term
        world.publish()
        policy = world.market.policy(
            venue=(world.rogue if venue == "rogue" else world.market.venue).address,
            expiry=boa.env.timestamp + seconds,
            **{name: world.whole("cash", amount) for name, amount in amounts.items()},
            **ratios,
        )
        world.open_term(policy)

    @rule(amount=st.integers(1, 3_000))
    def top_up(self, amount):
        for whole in (amount + 9_000, amount):
            self.world.fund(self.world.whole("cash", whole))

    @rule(side=sides, share=shares)
    def withdraw(self, side, share):
        self.world.withdraw(side, self.world.held[side] * share // PPM)

    @rule(side=sides, amount=st.integers(1, 5_000))
    def send_a_stray_transfer(self, side, amount):
        self.world.stray(side, self.world.whole(side, amount))

    @precondition(lambda self: self.world.fees)
    @rule(cents=one_of(1, 50, 0))
    def set_fees(self, cents):
        world = self.world
        for side in world.fees:
            world.fees[side] = fee = world.whole(side, Fraction(cents, 100))
            world.must(WHO.operator, world.tokens[side].configure, fee, False)
        world.fund(world.whole("cash", 1))

    # Demotion is final, so an early one would leave little to try.
    @precondition(lambda self: self.age > STEPS // 2 and not self.world.demoted)
    @rule()
    def demote(self):
        self.world.must(WHO.registrar, self.world.market.registry.demote, CODE_HASH, "It failed.")
        self.world.demoted = True
        self.thief.drain(0)

    @rule()
    def buy_before_a_crash(self):
        world = self.world
        world.next_bar()
        self.thief.trade(True, min(self.thief.limits(True)))
        for price in (world.price, world.first_price // 5):
            world.price = price
            world.next_bar()
            if self.age > STEPS // 2:
                world.demoted |= not world.send(WHO.trader, world.vault.demoteOnDrawdown)


def run(tally, asset, cash, *, histories, seed_number, shrink=False):
    """Raises an `AssertionError` that lists the steps, if a history breaks the promise."""
    options = settings(
        max_examples=histories,
        stateful_step_count=STEPS,
        phases=[Phase.generate, Phase.shrink] if shrink else [Phase.generate],
        deadline=None,
        database=None,
        derandomize=False,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    with boa.env.anchor():
        contracts = deployed(asset, cash)
        machine = seed(seed_number)(lambda: Vault(tally, contracts))
        run_state_machine_as_test(machine, settings=options)
