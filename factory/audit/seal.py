"""The registrar's signature over a whole export. It covers the values, not how they are spelt."""

import hashlib
import json
from typing import Any

from eth_account import Account
from eth_account.messages import encode_typed_data

from assay.factory.audit.layout import Export, whole
from assay.registry.chain import receipts
from assay.registry.chain.signers import Signer

BLANK = "0x" + "00" * 65
_FIELDS = {"codeHash": "bytes32", "barsHash": "bytes32", "contentHash": "bytes32"}


def typed_data(export: Export) -> dict[str, Any]:
    content = _whole_numbers(export.model_dump(exclude={"bars", "seal"}))
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    message = {
        "codeHash": export.code_hash,
        "barsHash": export.series.digest(),
        "contentHash": "0x" + hashlib.sha256(text.encode()).hexdigest(),
    }
    domain = receipts.Domain(export.registration.chain_id, export.registration.registry.lower())
    return receipts.document("Export", _FIELDS, message, domain)


def sealed(export: Export, registrar: Signer) -> Export:
    signature = registrar.sign_typed_data(typed_data(export))
    return export.model_copy(update={"seal": f"0x{signature.hex()}"})


def is_signed(typed: dict[str, Any], signature: str, address: str) -> bool:
    message = encode_typed_data(full_message=typed)
    try:
        signer: str = Account.recover_message(message, signature=signature)
    except Exception:  # Its libraries share no class of error for what is no signature at all.
        return False
    return signer.lower() == address.lower()


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _whole_numbers(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_whole_numbers(one) for one in value]
    return whole(value)
