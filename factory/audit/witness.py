"""What a chain says of an export's strategy. Each thing is asked once, and nothing is sent."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from web3 import Web3
from web3.contract import Contract
from web3.exceptions import ContractLogicError

from assay import contracts
from assay.factory.audit.layout import Export
from assay.registry.chain import listing
from assay.registry.chain.listing import Entry
from assay.registry.chain.vault import Happening, happenings


@dataclass(frozen=True, eq=False)
class Witness:
    web3: Web3
    export: Export

    @cached_property
    def registry(self) -> Contract:
        return self._contract("StrategyRegistry", self.export.registration.registry)

    @cached_property
    def record(self) -> dict[str, Any]:
        """The registry's struct, under the names of its fields."""
        call = self.registry.functions.record(self.export.code_hash)
        shape: Any = call.abi
        names = [one["name"] for one in shape["outputs"][0]["components"]]
        return dict(zip(names, call.call(), strict=True))

    @cached_property
    def entry(self) -> Entry:
        return listing.entry(self.registry, self.export.code_hash)

    @cached_property
    def vault(self) -> Contract | None:
        """The one that the registry names, whatever the file does."""
        address = self.record["vault"]
        return self._contract("PolicyGuard", address) if int(address, 16) else None

    @cached_property
    def moves(self) -> list[Happening]:
        """The logs that change what the vault holds, from the registration to the chain's head."""
        if self.vault is None:
            return []
        span = self.record["registeredBlock"] - 1, self.web3.eth.block_number
        return [one for one in happenings(self.vault, *span) if one.name != "TermOpened"]

    def time_of(self, block: int) -> int:
        return self.web3.eth.get_block(block)["timestamp"]

    def has_code_of(self, name: str, contract: Contract) -> bool:
        """Have the node build Assay's contract from this one's own arguments, and compare."""
        if not (code := self.web3.eth.get_code(contract.address)):
            return False
        artifact = contracts.load(name)
        inputs = next(one["inputs"] for one in artifact.abi if one["type"] == "constructor")
        blueprint = self.web3.eth.contract(abi=artifact.abi, bytecode=artifact.bytecode)
        try:
            arguments = [contract.functions[one["name"].rstrip("_")]().call() for one in inputs]
            creation = blueprint.constructor(*arguments).data_in_transaction
            return self.web3.eth.call({"data": creation}) == code
        except ContractLogicError:
            return False

    def _contract(self, name: str, address: str) -> Contract:
        abi = contracts.load(name).abi
        return self.web3.eth.contract(Web3.to_checksum_address(address), abi=abi)
