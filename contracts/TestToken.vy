#pragma version 0.4.3
#pragma evm-version cancun
"""
@title TestToken
@notice FOR DEV AND TEST CHAINS ONLY: its owner mints at will, so it is worth nothing.
        An ERC-20 with EIP-3009 authorizations in USDC's EIP-712 domain version.
"""

from . import refusals


event Transfer:
    sender: indexed(address)
    receiver: indexed(address)
    value: uint256


event Approval:
    owner: indexed(address)
    spender: indexed(address)
    value: uint256


event AuthorizationUsed:
    authorizer: indexed(address)
    nonce: indexed(bytes32)


event AuthorizationCanceled:
    authorizer: indexed(address)
    nonce: indexed(bytes32)


struct Authorization:
    payer: address
    to: address
    amount: uint256
    validAfter: uint256
    validBefore: uint256
    nonce: bytes32


DOMAIN_TYPE: constant(bytes32) = keccak256(
    "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract)"
)
TRANSFER_TYPE: constant(bytes32) = keccak256(
    "TransferWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
)
RECEIVE_TYPE: constant(bytes32) = keccak256(
    "ReceiveWithAuthorization(address from,address to,uint256 value,uint256 validAfter,uint256 validBefore,bytes32 nonce)"
)
CANCEL_TYPE: constant(bytes32) = keccak256("CancelAuthorization(address authorizer,bytes32 nonce)")
# Half the order of secp256k1. USDC refuses the mirror image of a signature, which lies above it.
MAX_S: constant(uint256) = 57896044618658097711785492504343953926418782139537452191302581570759080747168

version: public(constant(String[1])) = "2"
name: public(String[64])
symbol: public(String[32])
decimals: public(immutable(uint8))
owner: public(immutable(address))

totalSupply: public(uint256)
balanceOf: public(HashMap[address, uint256])
allowance: public(HashMap[address, HashMap[address, uint256]])
authorizationState: public(HashMap[address, HashMap[bytes32, bool]])


@deploy
def __init__(name: String[64], symbol: String[32], decimals_: uint8, owner_: address):
    self.name = name
    self.symbol = symbol
    decimals = decimals_
    owner = owner_


@external
def mint(to: address, amount: uint256):
    assert msg.sender == owner, "not_owner"
    assert to != empty(address), "zero_address"
    self.totalSupply += amount
    self.balanceOf[to] += amount
    log Transfer(sender=empty(address), receiver=to, value=amount)


@external
def transfer(to: address, amount: uint256) -> bool:
    self._transfer(msg.sender, to, amount)
    return True


@external
def transferFrom(payer: address, to: address, amount: uint256) -> bool:
    allowed: uint256 = self.allowance[payer][msg.sender]
    assert amount <= allowed, refusals.over("insufficient_allowance", amount, allowed)
    self.allowance[payer][msg.sender] = allowed - amount
    self._transfer(payer, to, amount)
    return True


@external
def approve(spender: address, amount: uint256) -> bool:
    self.allowance[msg.sender][spender] = amount
    log Approval(owner=msg.sender, spender=spender, value=amount)
    return True


@external
def transferWithAuthorization(
    payer: address,
    to: address,
    amount: uint256,
    validAfter: uint256,
    validBefore: uint256,
    nonce: bytes32,
    v: uint8,
    r: bytes32,
    s: bytes32,
):
    self._redeem(TRANSFER_TYPE, self._authorization(), v, r, s)


@external
def receiveWithAuthorization(
    payer: address,
    to: address,
    amount: uint256,
    validAfter: uint256,
    validBefore: uint256,
    nonce: bytes32,
    v: uint8,
    r: bytes32,
    s: bytes32,
):
    assert msg.sender == to, "not_payee"
    self._redeem(RECEIVE_TYPE, self._authorization(), v, r, s)


@external
def cancelAuthorization(authorizer: address, nonce: bytes32, v: uint8, r: bytes32, s: bytes32):
    self._useNonce(
        authorizer, nonce, keccak256(abi_encode(CANCEL_TYPE, authorizer, nonce)), v, r, s
    )
    log AuthorizationCanceled(authorizer=authorizer, nonce=nonce)


@external
def __default__():
    """
    @notice `transferWithAuthorization` with the signature as 65 bytes: r, s, v.
    @dev Vyper has no overloading, so this form is decoded here and the loader adds it to the ABI.
    """
    assert len(msg.data) >= 228, "unknown_function"
    assert slice(msg.data, 0, 4) == method_id(
        "transferWithAuthorization(address,address,uint256,uint256,uint256,bytes32,bytes)"
    ), "unknown_function"
    start: uint256 = 4 + convert(slice(msg.data, 196, 32), uint256)
    assert convert(slice(msg.data, start, 32), uint256) == 65, "invalid_signature"
    self._redeem(
        TRANSFER_TYPE,
        self._authorization(),
        convert(slice(msg.data, start + 96, 1), uint8),
        convert(slice(msg.data, start + 32, 32), bytes32),
        convert(slice(msg.data, start + 64, 32), bytes32),
    )


@external
@view
def DOMAIN_SEPARATOR() -> bytes32:
    return self._domainSeparator()


@internal
def _transfer(payer: address, to: address, amount: uint256):
    assert to != empty(address), "zero_address"
    held: uint256 = self.balanceOf[payer]
    assert amount <= held, refusals.over("insufficient_balance", amount, held)
    self.balanceOf[payer] = held - amount
    self.balanceOf[to] += amount
    log Transfer(sender=payer, receiver=to, value=amount)


@internal
def _redeem(typeHash: bytes32, terms: Authorization, v: uint8, r: bytes32, s: bytes32):
    assert block.timestamp > terms.validAfter, "authorization_not_yet_valid"
    assert block.timestamp < terms.validBefore, "authorization_expired"
    self._useNonce(terms.payer, terms.nonce, keccak256(abi_encode(typeHash, terms)), v, r, s)
    log AuthorizationUsed(authorizer=terms.payer, nonce=terms.nonce)
    self._transfer(terms.payer, terms.to, terms.amount)


@internal
def _useNonce(
    authorizer: address, nonce: bytes32, structHash: bytes32, v: uint8, r: bytes32, s: bytes32
):
    assert not self.authorizationState[authorizer][nonce], "authorization_used"
    digest: bytes32 = keccak256(concat(b"\x19\x01", self._domainSeparator(), structHash))
    signer: address = ecrecover(digest, v, r, s)
    assert (
        signer == authorizer and signer != empty(address) and convert(s, uint256) <= MAX_S
    ), "invalid_signature"
    self.authorizationState[authorizer][nonce] = True


@internal
@view
def _authorization() -> Authorization:
    """
    @dev Every form of transfer by authorization starts with the same six arguments.
    """
    return abi_decode(slice(msg.data, 4, 192), Authorization)


@internal
@view
def _domainSeparator() -> bytes32:
    return keccak256(
        abi_encode(DOMAIN_TYPE, keccak256(self.name), keccak256(version), chain.id, self)
    )
