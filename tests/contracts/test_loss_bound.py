from fractions import Fraction

import boa
import pytest

import bound
from bound.books import PPM
from bound.thief import Thief
from bound.world import World, deployed

USDC = 10**6
# Asset and cash, each as (decimals, odd). Every count of decimals comes once on each side.
PAIRS = [((18, False), (6, True)), ((8, True), (18, False)), ((6, False), (8, False))]


@pytest.mark.slow
def test_the_promise_holds_after_every_step_of_any_history():
    """Hypothesis also draws on the constants of loaded modules, so a seed's reach can change."""
    tally = bound.Tally()
    for number, pair in enumerate(PAIRS * 4):
        bound.run(tally, *pair, histories=5, seed_number=number)
        if not tally.gaps():
            break
    assert tally.gaps() == []


@pytest.fixture
def world():
    """A term of 1,000 in turnover and 4 in shortfall, on 1,000 in cash."""
    world = World(bound.Tally(), *deployed((18, False), (6, False)), 2_000)
    world.open_term(world.market.policy(termTurnover=1_000 * USDC, shortfallBudget=4 * USDC))
    return world


def lost(world):
    return 1_000 * USDC - world.held["cash"] - world.held["asset"] * world.rate(world.price)


def test_with_a_true_oracle_a_thief_takes_the_budget_and_the_sell_outs_limit(world):
    Thief(world).drain(0)
    assert lost(world) == pytest.approx(4 * USDC + 996 * USDC * 0.02, abs=5)
    assert lost(world) <= world.term.bound


def test_the_oracles_error_applies_to_the_sell_out_as_well_as_to_the_turnover(world):
    Thief(world).drain(10_000)
    on_the_sell_out = world.term.oracle_error * world.term.sold_out
    assert on_the_sell_out > 9 * USDC
    assert world.term.bound - on_the_sell_out < world.term.taken <= world.term.bound


def test_the_sell_outs_limit_grows_with_the_vaults_gains(world):
    thief = Thief(world)
    assert thief.trade(True, 1_000 * USDC) is None
    world.price *= 2
    world.next_bar()
    assert thief.sell_out() is None
    on_the_capital = Fraction(1_000 * USDC * world.term.policy["sellOutSlippagePpm"], PPM)
    assert 4 * USDC + on_the_capital * Fraction(19, 10) < world.term.taken <= world.term.bound


def test_a_move_since_a_price_that_is_still_fresh_is_oracle_error(world):
    boa.env.timestamp += world.term.policy["maxPriceAge"]
    world.price = world.price * 97 // 100
    world.market.peg(1_940)
    assert Thief(world).trade(True, 1_000 * USDC, "half") is None
    assert world.term.oracle_error == Fraction(3, 100)
    assert world.term.taken == pytest.approx(2 * USDC + 0.03 * 998 * USDC, abs=5)
