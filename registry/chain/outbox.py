"""Every transaction goes through here: its intent is stored, then signed and sent, then reconciled.

    stored -> signed -> mined
    stored -> refused        the contract would revert, so nothing was sent
    stored -> abandoned      the process died first; whoever still wants it asks again
    signed -> reverted

A signed intent is sent again, byte for byte, until it is mined, so no crash loses or doubles it.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from eth_typing import HexStr
from filelock import FileLock
from sqlalchemy import select
from web3 import Web3
from web3.exceptions import ContractLogicError, TimeExhausted, Web3RPCError

from assay.registry.chain import rpc
from assay.registry.chain.signers import Signer
from assay.registry.errors import RegistryError
from assay.registry.ledger import Ledger
from assay.registry.ledger.tables import IntentRow

STORED, SIGNED, MINED = "stored", "signed", "mined"
REFUSED, REVERTED, ABANDONED = "refused", "reverted", "abandoned"

_CONFIRMATION_SECONDS = 60
_SENT_BEFORE = ("already known", "already imported", "nonce too low")


@dataclass(frozen=True)
class Call:
    """What to send. Without a recipient it deploys a contract."""

    signer: Signer
    recipient: str | None
    data: bytes


class Outbox:
    def __init__(self, ledger: Ledger, web3: Web3, lock_path: Path) -> None:
        self._ledger, self._web3 = ledger, web3
        self.lock = FileLock(lock_path)

    @cached_property
    def chain_id(self) -> int:
        with rpc.explaining():
            return self._web3.eth.chain_id

    def mined(self, key: str) -> IntentRow | None:
        with self._ledger.read() as db:
            return db.scalar(select(IntentRow).filter_by(key=key, status=MINED))

    def attempt(
        self,
        key: str,
        call: Call,
        *,
        code_hash: str | None = None,
        purpose: dict[str, Any] | None = None,
    ) -> IntentRow:
        """Send a call, unless one with this key has been mined. It may come back refused."""
        with self.lock, rpc.explaining():
            self.reconcile()
            if done := self.mined(key):
                return done
            intent = IntentRow(
                key=key,
                sender=call.signer.address,
                recipient=call.recipient,
                data=call.data,
                code_hash=code_hash,
                purpose=purpose,
            )
            self._save(intent, STORED)
            self._sign(intent, call.signer)
            if intent.status == SIGNED:
                self._deliver(intent)
            return intent

    def send(self, key: str, call: Call) -> IntentRow:
        """As `attempt`, for a call that must not be refused."""
        intent = self.attempt(key, call)
        if intent.status != MINED:
            raise RegistryError(
                "chain_refused",
                f"The chain refused {key.partition(':')[0]} ({intent.refusal}). "
                "Compare `assay show` with `assay registry show`.",
            )
        return intent

    def reconcile(self) -> None:
        """Settle whatever an earlier process left unfinished."""
        with self.lock, rpc.explaining():
            with self._ledger.read() as db:
                query = select(IntentRow).where(IntentRow.status.in_((STORED, SIGNED)))
                unfinished = db.scalars(query.order_by(IntentRow.id)).all()
            for intent in unfinished:
                if intent.status == STORED:
                    self._save(intent, ABANDONED)
                else:
                    self._deliver(intent)

    def _sign(self, intent: IntentRow, signer: Signer) -> None:
        fields = _fields(intent)
        try:
            gas = self._web3.eth.estimate_gas(fields)
        except ContractLogicError as error:
            intent.refusal = rpc.refusal_of(error)
            self._save(intent, REFUSED)
            return
        # Nothing of ours is pending now, so the count is ours unless the key was used elsewhere.
        intent.nonce = self._web3.eth.get_transaction_count(fields["from"])
        fees = {
            "maxFeePerGas": 2 * self._web3.eth.gas_price,
            "maxPriorityFeePerGas": self._web3.eth.max_priority_fee,
        }
        order = {"chainId": self.chain_id, "nonce": intent.nonce, "gas": gas}
        intent.raw = signer.order(fields | fees | order).body
        intent.transaction = Web3.keccak(intent.raw).to_0x_hex()
        self._save(intent, SIGNED)

    def _deliver(self, intent: IntentRow) -> None:
        try:
            self._web3.eth.send_raw_transaction(intent.raw or b"")
        except Web3RPCError as error:
            if not any(words in error.message.lower() for words in _SENT_BEFORE):
                raise
        try:
            receipt = self._web3.eth.wait_for_transaction_receipt(
                HexStr(str(intent.transaction)), timeout=_CONFIRMATION_SECONDS
            )
        except TimeExhausted:
            raise RegistryError(
                "pending",
                f"Transaction {intent.transaction} is not confirmed yet. It stays in the outbox, "
                "and the next `assay run` settles it.",
            ) from None
        intent.block, intent.created = receipt["blockNumber"], receipt["contractAddress"]
        intent.refusal = None if receipt["status"] else REVERTED
        self._save(intent, MINED if receipt["status"] else REVERTED)

    def _save(self, intent: IntentRow, status: str) -> None:
        intent.status = status
        with self._ledger.write() as db:
            db.add(intent)


def _fields(intent: IntentRow) -> Any:
    recipient = {} if intent.recipient is None else {"to": intent.recipient}
    return {"from": intent.sender, "data": intent.data, **recipient}
