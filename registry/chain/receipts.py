"""Signed receipts. The chain cannot show which code made a trade; these let anyone check."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from eth_account.messages import SignableMessage, encode_typed_data
from sqlalchemy import select

from assay.registry.chain.signers import Signer
from assay.registry.ledger import Transaction
from assay.registry.ledger.tables import ReceiptRow

_NO_HASH = "0x" + "00" * 32
_FIELDS = {
    "codeHash": "bytes32",
    "barTime": "uint64",
    "barsHash": "bytes32",
    "target": "string",
    "kind": "string",
    "transaction": "bytes32",
    "previous": "bytes32",
}


class Kind(StrEnum):
    DECISION = "decision"  # A new target, acted on at its own bar.
    CATCH_UP = "catch_up"  # A trade towards an older target that the vault had not reached.
    SUPERSEDED = "superseded"  # A target that was replaced before the vault could act.
    REFUSED = "refused"
    SELL_OUT = "sell_out"


@dataclass(frozen=True)
class Domain:
    """Ties a signature to one vault on one chain."""

    chain_id: int
    vault: str


def typed_data(receipt: ReceiptRow, domain: Domain) -> SignableMessage:
    """The EIP-712 message. The target is the shortest decimal that gives the float back."""
    values = (
        receipt.code_hash,
        receipt.bar_time,
        receipt.bars_digest,
        repr(receipt.target),
        str(receipt.kind),
        receipt.transaction or _NO_HASH,
        receipt.previous or _NO_HASH,
    )
    scope: dict[str, Any] = {
        "name": "Assay",
        "version": "1",
        "chainId": domain.chain_id,
        "verifyingContract": domain.vault,
    }
    types = {"Receipt": [{"name": name, "type": kind} for name, kind in _FIELDS.items()]}
    return encode_typed_data(scope, types, dict(zip(_FIELDS, values, strict=True)))


def latest(db: Transaction, code_hash: str) -> ReceiptRow | None:
    query = select(ReceiptRow).filter_by(code_hash=code_hash).order_by(ReceiptRow.sequence.desc())
    return db.scalar(query.limit(1))


def append(db: Transaction, receipt: ReceiptRow, domain: Domain, signer: Signer) -> None:
    """Link a receipt to the one before it, sign it and store it."""
    before = latest(db, receipt.code_hash)
    receipt.sequence = 0 if before is None else before.sequence + 1
    receipt.previous = None if before is None else before.digest
    digest, signature = signer.sign_typed_data(typed_data(receipt, domain))
    receipt.digest, receipt.signature = f"0x{digest.hex()}", f"0x{signature.hex()}"
    db.add(receipt)
