import boa
import pytest

FEED = b"i" * 32


@pytest.fixture
def path(market):
    return [market.cash.address, market.asset.address]


@pytest.fixture
def swap(market, who, path):
    market.venue.repeg(10**6, 2 * 10**6, sender=who.operator)
    market.cash.mint(who.stranger, 10**6, sender=who.operator)
    market.cash.approve(market.venue.address, 10**6, sender=who.stranger)

    def swap(minimum=0, seconds_left=0):
        deadline = boa.env.timestamp + seconds_left
        return market.venue.swapExactTokensForTokens(
            10**5, minimum, path, who.owner, deadline, sender=who.stranger
        )

    return swap


def test_a_swap_pays_its_quote_and_moves_the_reserves(market, swap, path, who):
    assert market.venue.getAmountsOut(10**5, path) == swap() == [10**5, 47_573]
    assert market.asset.balanceOf(who.owner) == 47_573
    assert [market.venue.reserve(token) for token in path] == [2_100_000, 952_427]


def test_a_swap_honours_its_minimum_and_deadline(swap, refused):
    with refused("output_too_small: 47573 < 47574"):
        swap(minimum=47_574)
    with refused("deadline_passed"):
        swap(seconds_left=-1)
    swap(minimum=47_573)


def test_the_venue_pays_only_what_it_holds(market, swap, who, refused):
    market.asset.transfer(who.trader, 10**36 - 47_572, sender=market.venue.address)
    with refused("venue_out_of_stock: 47573 > 47572"):
        swap()
    market.asset.mint(market.venue.address, 1, sender=who.operator)
    swap()


def test_the_venue_trades_only_its_pair(market, path, who, refused):
    for bad in [path[:1], [*path, path[0]], [path[0], path[0]], [path[0], who.stranger]]:
        with refused("bad_path"):
            market.venue.getAmountsOut(1, bad)
    market.venue.getAmountsOut(1, path[::-1])


def test_a_venue_quotes_once_its_operator_has_pegged_it(market, deploy, path, who, refused):
    with refused("same_token"):
        deploy("SpotVenue", market.cash, market.cash, 0, who.operator)
    with refused("ppm_too_large"):
        deploy("SpotVenue", market.asset, market.cash, 10**6 + 1, who.operator)
    venue = deploy("SpotVenue", market.asset, market.cash, 0, who.operator)
    with refused("no_liquidity"):
        venue.getAmountsOut(1, path)
    with refused("no_liquidity"):
        venue.repeg(0, 1, sender=who.operator)
    with refused("not_operator"):
        venue.repeg(100, 100, sender=who.trader)
    venue.repeg(100, 100, sender=who.operator)
    assert venue.getAmountsOut(100, path) == [100, 50]


def test_the_oracle_serves_what_its_operator_set(market, who, refused):
    oracle, quote = market.oracle, (123, 4, -2, boa.env.timestamp - 10)
    with refused("price_not_found"):
        oracle.getPriceUnsafe(FEED)
    with refused("not_operator"):
        oracle.setPrice(FEED, *quote, sender=who.trader)
    oracle.setPrice(FEED, *quote, sender=who.operator)
    assert (
        tuple(oracle.getPriceUnsafe(FEED)) == tuple(oracle.getPriceNoOlderThan(FEED, 10)) == quote
    )
    with refused("price_stale: 10 > 9"):
        oracle.getPriceNoOlderThan(FEED, 9)
