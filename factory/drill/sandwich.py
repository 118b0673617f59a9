"""Trade in the pool before and after a vault does, so that it loses just as much as is wanted."""

from collections.abc import Iterator
from contextlib import contextmanager

from assay.factory.drill.market import RATE, Market, proceeds
from assay.registry.chain.signers import Role


@contextmanager
def sandwich(market: Market, buy: bool, amount_in: int, shortfall: int) -> Iterator[None]:
    """Within it, a swap of `amount_in` falls short of the true price by this many cash units."""
    wanted = (amount_in - shortfall) * RATE if buy else -(-amount_in // RATE) - shortfall
    push = _largest_push(amount_in, wanted, *market.reserves(buy))
    side = buy if push > 0 else not buy
    got = _swap(market, side, abs(push))
    yield
    _swap(market, not side, got)


def _largest_push(amount_in: int, wanted: int, reserve_in: int, reserve_out: int) -> int:
    """What to swap first, the vault's way. Below zero it is the other way, in its favour."""

    def paid_after(push: int) -> int:
        if push >= 0:
            taken = proceeds(push, reserve_in, reserve_out)
            return proceeds(amount_in, reserve_in + push, reserve_out - taken)
        taken = proceeds(-push, reserve_out, reserve_in)
        return proceeds(amount_in, reserve_in - taken, reserve_out - push)

    # The standard library's bisect cannot index a range this long.
    enough, too_much = -reserve_out, 4 * reserve_in
    while too_much - enough > 1:
        middle = (enough + too_much) // 2
        enough, too_much = (middle, too_much) if paid_after(middle) >= wanted else (enough, middle)
    return enough


def _swap(market: Market, buy: bool, amount: int) -> int:
    got = proceeds(amount, *market.reserves(buy))
    route = market.path(buy), market.chain.address(Role.TRADER), market.home.now()
    market.send(Role.TRADER, market.pool, "swapExactTokensForTokens", amount, got, *route)
    return got
