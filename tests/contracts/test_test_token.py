import boa
import pytest
from eth_account import Account

PAYER, OTHER = Account.from_key(b"\x01" * 32), Account.from_key(b"\x02" * 32)
NONCE = b"n" * 32
NOBODY = "0x" + "00" * 20
CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
TRANSFER_FIELDS = {
    "from": "address",
    "to": "address",
    "value": "uint256",
    "validAfter": "uint256",
    "validBefore": "uint256",
    "nonce": "bytes32",
}


@pytest.fixture(scope="module")
def token(deploy, who):
    token = deploy("TestToken", "Test USDC", "USDC", 6, who.operator)
    token.mint(PAYER.address, 100, sender=who.operator)
    return token


@pytest.fixture
def terms(who):
    now = boa.env.timestamp
    return PAYER.address, str(who.stranger), 40, now - 1, now + 1, NONCE


def sign(token, values, kind="Transfer", signer=PAYER, fields=TRANSFER_FIELDS):
    domain = {
        "name": token.name(),
        "version": token.version(),
        "chainId": boa.env.evm.patch.chain_id,
        "verifyingContract": str(token.address),
    }
    name = "CancelAuthorization" if kind == "Cancel" else f"{kind}WithAuthorization"
    types = {name: [{"name": field, "type": type_} for field, type_ in fields.items()]}
    return signer.sign_typed_data(domain, types, dict(zip(fields, values, strict=True)))


def split(signed):
    return signed.v, signed.r.to_bytes(32), signed.s.to_bytes(32)


def joined(signed):
    return (bytes(signed.signature),)


def test_only_the_owner_mints(token, who, refused):
    with refused("not_owner"):
        token.mint(who.stranger, 1, sender=who.stranger)
    token.mint(who.stranger, 1, sender=who.operator)
    assert (token.totalSupply(), token.decimals(), token.version()) == (101, 6, "2")


def test_transfers_need_balance_allowance_and_a_receiver(token, who, refused):
    with refused("insufficient_balance: 101 > 100"):
        token.transfer(who.owner, 101, sender=PAYER.address)
    with refused("zero_address"):
        token.transfer(NOBODY, 1, sender=PAYER.address)
    token.approve(who.owner, 10, sender=PAYER.address)
    token.transferFrom(PAYER.address, who.owner, 10, sender=who.owner)
    with refused("insufficient_allowance: 1 > 0"):
        token.transferFrom(PAYER.address, who.owner, 1, sender=who.owner)
    token.transfer(who.owner, 90, sender=PAYER.address)
    assert token.balanceOf(who.owner) == 100


@pytest.mark.parametrize("form", [split, joined])
def test_an_authorization_pays_once(token, terms, who, refused, form):
    signature = form(sign(token, terms))
    assert not token.authorizationState(PAYER.address, NONCE)
    token.transferWithAuthorization(*terms, *signature)
    assert token.balanceOf(who.stranger) == 40
    assert token.authorizationState(PAYER.address, NONCE)
    with refused("authorization_used"):
        token.transferWithAuthorization(*terms, *signature)


@pytest.mark.parametrize("form", [split, joined])
@pytest.mark.parametrize(
    ("seconds", "reason"), [(-1, "authorization_not_yet_valid"), (1, "authorization_expired")]
)
def test_an_authorization_holds_only_in_its_window(token, terms, refused, form, seconds, reason):
    signature = form(sign(token, terms))
    boa.env.timestamp += seconds
    with refused(reason):
        token.transferWithAuthorization(*terms, *signature)
    boa.env.timestamp -= seconds
    token.transferWithAuthorization(*terms, *signature)


def test_only_the_payers_signature_of_these_terms_counts(token, terms, refused):
    signed = sign(token, terms)
    for signature in [
        split(sign(token, terms, signer=OTHER)),
        joined(sign(token, (*terms[:2], 41, *terms[3:]))),
        split(sign(token, terms, "Receive")),
        (55 - signed.v, signed.r.to_bytes(32), (CURVE_ORDER - signed.s).to_bytes(32)),
        (bytes(signed.signature)[:64],),
    ]:
        with refused("invalid_signature"):
            token.transferWithAuthorization(*terms, *signature)
    with refused("invalid_signature"):
        token.transferWithAuthorization(NOBODY, *terms[1:], bytes(65))
    token.transferWithAuthorization(*terms, *split(signed))


def test_only_the_payee_redeems_a_receive_authorization(token, terms, who, refused):
    signature = split(sign(token, terms, "Receive"))
    with refused("not_payee"):
        token.receiveWithAuthorization(*terms, *signature, sender=who.owner)
    token.receiveWithAuthorization(*terms, *signature, sender=who.stranger)
    assert token.balanceOf(who.stranger) == 40


def test_only_the_payer_cancels_an_authorization(token, terms, refused):
    fields, values = {"authorizer": "address", "nonce": "bytes32"}, (PAYER.address, NONCE)
    with refused("invalid_signature"):
        token.cancelAuthorization(*values, *split(sign(token, values, "Cancel", OTHER, fields)))
    token.cancelAuthorization(*values, *split(sign(token, values, "Cancel", PAYER, fields)))
    with refused("authorization_used"):
        token.transferWithAuthorization(*terms, *split(sign(token, terms)))


@pytest.mark.parametrize("data", [b"", b"\x01" * 400])
def test_the_fallback_serves_nothing_else(token, refused, data):
    with refused("unknown_function"):
        boa.env.raw_call(token.address, data=data)
