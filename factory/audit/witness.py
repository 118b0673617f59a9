"""What a chain says of an export's strategy. Each thing is asked once, and nothing is sent."""

from collections.abc import Iterator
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

_LOG_BLOCKS = 9_000  # Public nodes refuse wider searches.
_MOVES = ("Funded", "Traded", "Withdrawn")


@dataclass(frozen=True)
class Move:
    """A log of a vault that changes what it holds."""

    name: str
    transaction: str
    block: int
    figures: dict[str, Any]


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
    def moves(self) -> list[Move]:
        """In order, from the registration to the chain's head."""
        return [] if self.vault is None else list(self._moves(self.vault))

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

    def _moves(self, vault: Contract) -> Iterator[Move]:
        events = {str(vault.events[name].topic): vault.events[name] for name in _MOVES}
        head = self.web3.eth.block_number
        for first in range(self.record["registeredBlock"], head + 1, _LOG_BLOCKS):
            last = min(first + _LOG_BLOCKS - 1, head)
            logs = self.web3.eth.get_logs(
                {"address": vault.address, "fromBlock": first, "toBlock": last}
            )
            for log in sorted(logs, key=lambda one: (one["blockNumber"], one["logIndex"])):
                if event := events.get(log["topics"][0].to_0x_hex()):
                    yield Move(
                        event.event_name,
                        log["transactionHash"].to_0x_hex(),
                        log["blockNumber"],
                        dict(event.process_log(log)["args"]),
                    )
