"""A home's keys: one for each role, made at random and readable by their owner alone."""

import os
import tempfile
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Any

from eth_account import Account
from eth_account.messages import SignableMessage

from assay.registry.errors import RegistryError


class Role(StrEnum):
    OWNER = "owner"
    REGISTRAR = "registrar"
    TRADER = "trader"
    ORACLE = "oracle"
    METER = "meter"


class Signer:
    """Signs with one key, and never shows it."""

    def __init__(self, path: Path) -> None:
        try:
            self._account = Account.from_key(path.read_text(encoding="ascii").strip())
        except (OSError, ValueError):
            raise RegistryError(
                "bad_key", f"The key file {path} is missing or damaged. Restore it from a backup."
            ) from None
        self.address: str = self._account.address

    def sign_transaction(self, fields: dict[str, Any]) -> bytes:
        return bytes(self._account.sign_transaction(fields).raw_transaction)

    def sign_typed_data(self, message: SignableMessage) -> tuple[bytes, bytes]:
        """The EIP-712 digest, and its signature."""
        signed = self._account.sign_message(message)
        return bytes(signed.message_hash), bytes(signed.signature)


def load_signers(folder: Path) -> dict[Role, Signer]:
    return {role: Signer(folder / f"{role}.key") for role in Role}


def make_missing_keys(folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    for role in Role:
        # Linked into place once it is whole, so that no crash or second process can spoil a key.
        with tempfile.NamedTemporaryFile("w", dir=folder) as file, suppress(FileExistsError):
            file.write(Account.create().key.to_0x_hex() + "\n")
            file.flush()
            os.fsync(file.fileno())
            os.link(file.name, folder / f"{role}.key")
