"""Make blocks: one for each transaction, each in one SQL transaction.

py-evm supplies the state transition only. Its `Chain` would check and store every block several
times over, and insists on rising timestamps.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import cast

from eth.abc import ReceiptAPI, StateAPI
from eth.consensus.noproof import NoProofConsensus
from eth.db.atomic import AtomicDB
from eth.db.trie import make_trie_root_and_nodes
from eth.vm.chain_context import ChainContext
from eth.vm.forks.cancun import CancunVM
from eth_hash.auto import keccak
from eth_typing import BlockNumber, Hash32
from eth_utils.address import to_canonical_address

from assay.registry.chain.node import admission
from assay.registry.chain.node.blocks import (
    BASE_FEE_WEI,
    BLOCK_GAS_LIMIT,
    CHAIN_ID,
    Block,
    Header,
    Log,
    Mined,
)
from assay.registry.chain.node.errors import RpcError
from assay.registry.chain.node.store import Store


class _VM(CancunVM):
    consensus_class = NoProofConsensus


class Chain:
    """Holds no head of its own: other processes add blocks to the same file."""

    def __init__(self, path: Path, clock: Callable[[], int], genesis: Mapping[str, int]) -> None:
        self.store = Store(path)
        self._clock = clock
        if self.store.is_new():
            with self.store.writing():
                if self.store.is_new():
                    self._write_genesis(genesis)

    def state(self, header: Header) -> StateAPI:
        """A scratch copy of the state under `header`. Only its `persist` writes to the file."""
        hashes = map(Hash32, self.store.hashes_before(header.block_number))
        return _VM.build_state(AtomicDB(self.store.state), header, ChainContext(CHAIN_ID), hashes)

    def pending_header(self) -> Header:
        """The next block before its transaction has run."""
        parent = self.store.head().header
        return Header(
            difficulty=0,
            block_number=BlockNumber(parent.block_number + 1),
            gas_limit=BLOCK_GAS_LIMIT,
            timestamp=max(self._clock(), parent.timestamp),
            parent_hash=parent.hash,
            state_root=parent.state_root,
            nonce=bytes(8),
            base_fee_per_gas=BASE_FEE_WEI,
        )

    def mine(self, raw: bytes) -> bytes:
        """Put a signed transaction in a new block, and return its hash once that is committed."""
        transaction = admission.decode(raw)
        admission.check_alone(transaction)
        transaction_hash = keccak(raw)
        with self.store.writing():
            if self.store.block_by_transaction(transaction_hash):
                raise RpcError("already known")
            header = self.pending_header()
            state = self.state(header)
            admission.check_against(state, transaction)
            computation = state.apply_transaction(transaction)
            receipt = _VM.make_receipt(header, transaction, computation, state)
            state.persist()
            sealed = header.copy(
                state_root=state.state_root,
                transaction_root=make_trie_root_and_nodes([transaction])[0],
                receipt_root=make_trie_root_and_nodes([receipt])[0],
                bloom=receipt.bloom,
                gas_used=receipt.gas_used,
            )
            header = cast(Header, sealed)
            mined = Mined(transaction_hash, raw, transaction.sender, computation.is_success)
            self.store.append(Block(header, mined), _logs(header, transaction_hash, receipt))
        return transaction_hash

    def _write_genesis(self, balances_wei: Mapping[str, int]) -> None:
        self.store.create_tables()
        header = Header(
            difficulty=0,
            block_number=BlockNumber(0),
            gas_limit=BLOCK_GAS_LIMIT,
            timestamp=self._clock(),
            nonce=bytes(8),
            base_fee_per_gas=BASE_FEE_WEI,
        )
        state = self.state(header)
        for address, balance_wei in balances_wei.items():
            state.set_balance(to_canonical_address(address), balance_wei)
        state.persist()
        self.store.append(Block(cast(Header, header.copy(state_root=state.state_root)), None))


def _logs(header: Header, transaction_hash: bytes, receipt: ReceiptAPI) -> list[Log]:
    return [
        Log(
            header.block_number,
            header.hash,
            transaction_hash,
            index,
            log.address,
            tuple(topic.to_bytes(32) for topic in log.topics),
            log.data,
        )
        for index, log in enumerate(receipt.logs)
    ]
