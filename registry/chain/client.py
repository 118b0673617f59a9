"""A home's chain: its connection, keys, outbox and deployed contracts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from eth_typing import HexStr
from sqlalchemy import select
from web3 import Web3
from web3.contract import Contract
from web3.exceptions import TransactionNotFound

from assay import contracts
from assay.registry.chain import rpc, signers
from assay.registry.chain.node import DevProvider
from assay.registry.chain.outbox import MINED, Call, Outbox
from assay.registry.chain.signers import Role
from assay.registry.errors import RegistryError
from assay.registry.ledger import Ledger
from assay.registry.ledger.tables import ContractRow, IntentRow

_GAS_FLOAT_WEI = 1000 * 10**18


class Chain:
    """The dev chain in a home's folder. It and the keys are made on first use."""

    def __init__(self, folder: Path, ledger: Ledger, clock: Callable[[], int]) -> None:
        self._ledger = ledger
        self._contracts: dict[str, Contract] = {}
        with ledger.read() as db:
            query = select(IntentRow).filter_by(status=MINED).order_by(IntentRow.id.desc())
            latest = db.scalar(query.limit(1))
        path = folder / "chain.sqlite"
        if not path.exists():
            if latest is not None:
                raise _lost_history(f"{path} is missing")
            signers.make_missing_keys(folder / "keys")
        self.signers = {r: signers.LocalSigner(signers.key_file(folder / "keys", r)) for r in Role}
        genesis = {signer.address: _GAS_FLOAT_WEI for signer in self.signers.values()}
        self._provider = DevProvider(path, clock=clock, genesis=genesis)
        self.web3 = rpc.connect(self._provider)
        self.outbox = Outbox(ledger, self.web3, folder / "outbox.lock")
        if latest is not None:
            with rpc.explaining():
                self._check_identity(latest)

    def close(self) -> None:
        self._provider.close()

    def signer(self, role: Role) -> signers.Signer:
        return self.signers[role]

    def address(self, role: Role) -> str:
        return self.signers[role].address

    def contract(self, label: str) -> Contract:
        """A contract that has been deployed."""
        if label not in self._contracts:
            with self._ledger.read() as db:
                row = db.get_one(ContractRow, label)
            address = Web3.to_checksum_address(row.address)
            self._contracts[label] = self.web3.eth.contract(address, abi=row.abi)
        return self._contracts[label]

    def deploy(self, label: str, name: str, *arguments: Any) -> Contract:
        """The contract with this label, deployed by the owner if it has not been."""
        if not self._is_deployed(label):
            artifact = contracts.load(name)
            blueprint = self.web3.eth.contract(abi=artifact.abi, bytecode=artifact.bytecode)
            data = Web3.to_bytes(hexstr=blueprint.constructor(*arguments).data_in_transaction)
            intent = self.outbox.send(f"deploy:{label}", Call(self.signers[Role.OWNER], None, data))
            row = ContractRow(
                label=label,
                chain_id=self.outbox.chain_id,
                address=intent.created,
                abi=artifact.abi,
                code_digest=self._code_digest(str(intent.created)),
            )
            with self._ledger.write() as db:
                db.merge(row)
        return self.contract(label)

    def call(self, role: Role, contract: Contract, function: str, *arguments: Any) -> Call:
        data = Web3.to_bytes(hexstr=contract.encode_abi(function, list(arguments)))
        return Call(self.signers[role], contract.address, data)

    def send(
        self, key: str, role: Role, contract: Contract, function: str, *arguments: Any
    ) -> IntentRow:
        """Call a function through the outbox, once for this key."""
        return self.outbox.send(key, self.call(role, contract, function, *arguments))

    def time_of(self, intent: IntentRow) -> int:
        """The timestamp of the block that holds a mined intent."""
        with rpc.explaining():
            return self.web3.eth.get_block(intent.block or 0)["timestamp"]

    def _is_deployed(self, label: str) -> bool:
        if label in self._contracts:
            return True
        with self._ledger.read() as db:
            return db.get(ContractRow, label) is not None

    def _code_digest(self, address: str) -> str:
        return Web3.keccak(self.web3.eth.get_code(Web3.to_checksum_address(address))).to_0x_hex()

    def _check_identity(self, latest: IntentRow) -> None:
        with self._ledger.read() as db:
            deployed = db.scalars(select(ContractRow)).all()
        for row in deployed:
            if row.chain_id != self.outbox.chain_id:
                raise RegistryError(
                    "wrong_chain",
                    f"This home belongs to chain {row.chain_id}, but the node is chain "
                    f"{self.outbox.chain_id}. Use the home's own chain.",
                )
        try:
            self.web3.eth.get_transaction_receipt(HexStr(str(latest.transaction)))
        except TransactionNotFound:
            raise _lost_history(
                f"its latest block is {self.web3.eth.block_number}, and it lacks transaction "
                f"{latest.transaction} of block {latest.block}"
            ) from None
        for row in deployed:
            if self._code_digest(row.address) != row.code_digest:
                raise _lost_history(f"{row.address} does not hold the code of {row.label}")


def _lost_history(cause: str) -> RegistryError:
    return RegistryError(
        "lost_history",
        f"The chain is not the one that the ledger knows: {cause}. "
        "Restore the whole home from a backup.",
    )
