import boa
import pytest

USDC, DAY = 10**6, 86_400
NOBODY = "0x" + "00" * 20


def test_funding_renewal_and_withdrawal_are_logged(market, who, events):
    market.fund(USDC)
    assert events(market.vault, "Funded")[0].amount == USDC
    market.open_term()
    opened = events(market.vault, "TermOpened")[0]
    assert (opened.term, opened.value) == (2, 1_001 * USDC)
    assert tuple(market.vault.policy()) == tuple(market.policy().values())
    market.vault.withdraw(market.cash.address, USDC, sender=who.owner)
    assert events(market.vault, "Withdrawn")[0][1:] == (market.cash.address, USDC, USDC)


def test_funding_needs_an_amount(market, refused):
    with refused("zero_amount"):
        market.fund(0)
    market.fund(1)


def test_the_owner_withdraws_everything_with_a_dead_oracle_after_demotion(market, who, refused):
    bought = market.trade(True, 400 * USDC).amountOut
    market.demote()
    boa.env.timestamp += 365 * DAY
    boa.env.set_code(market.oracle.address, b"\xfe")
    with refused("insufficient_balance: 600000001 > 600000000"):
        market.vault.withdraw(market.cash.address, 600 * USDC + 1, sender=who.owner)
    for token, amount in [(market.cash, 600 * USDC), (market.asset, bought)]:
        market.vault.withdraw(token.address, amount, sender=who.owner)
        assert token.balanceOf(who.owner) == amount
    assert (market.state().cashBalance, market.state().assetBalance) == (0, 0)


def test_a_plain_transfer_cannot_be_traded_and_is_withdrawn_first(market, who, refused):
    market.cash.mint(market.vault.address, 50_000 * USDC, sender=who.operator)
    market.open_term(maxTrade=2_000 * USDC)
    with refused("insufficient_balance: 1000000001 > 1000000000"):
        market.trade(True, 1_000 * USDC + 1)
    market.vault.withdraw(market.cash.address, 50_001 * USDC, sender=who.owner)
    assert market.state().cashBalance == 999 * USDC
    market.trade(True, 999 * USDC)


def test_a_stray_token_can_be_withdrawn(market, deploy, who):
    stray = deploy("OddToken", 6)
    stray.mint(market.vault.address, 5)
    market.vault.withdraw(stray.address, 5, sender=who.owner)
    assert stray.balanceOf(who.owner) == 5


@pytest.mark.parametrize(
    "field", ["maxSlippagePpm", "sellOutSlippagePpm", "maxDrawdownPpm", "maxConfidencePpm"]
)
def test_a_share_cannot_exceed_the_whole(market, refused, field):
    with refused("ppm_too_large: 1000001 > 1000000"):
        market.open_term(**{field: 10**6 + 1})
    market.open_term(**{field: 10**6})


def test_a_term_needs_a_venue_and_a_future(market, who, refused):
    with refused("not_a_contract"):
        market.open_term(venue=who.stranger)
    with refused("expiry_in_past"):
        market.open_term(expiry=boa.env.timestamp)
    market.open_term(expiry=boa.env.timestamp + 1)


def test_a_term_needs_a_price_only_when_the_asset_is_held(market, refused):
    boa.env.timestamp += DAY
    market.open_term()
    market.move(2_000)
    market.trade(True, USDC)
    boa.env.timestamp += DAY
    with refused("price_stale"):
        market.open_term()


def test_a_vault_refuses_to_be_built_wrongly(market, deploy, who, refused):
    for reason, changes in [
        ("zero_address", {"owner": NOBODY}),
        ("zero_address", {"trader": NOBODY}),
        ("trader_is_owner", {"trader": who.owner}),
        ("same_token", {"asset": market.cash}),
        ("zero_bar_seconds", {"bar_seconds": 0}),
        ("not_a_contract", {"registry": who.stranger}),
        ("not_a_contract", {"asset": who.stranger}),
        ("not_a_contract", {"cash": who.stranger}),
        ("not_a_contract", {"oracle": who.stranger}),
        ("unsupported_decimals", {"asset": deploy("TestToken", "", "", 19, who.owner)}),
        ("unsupported_decimals", {"cash": deploy("TestToken", "", "", 5, who.owner)}),
    ]:
        with refused(reason):
            market.new_vault(**changes)
    market.new_vault()
