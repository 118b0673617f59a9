"""Run a call without mining it: `eth_call` and `eth_estimateGas`."""

from dataclasses import dataclass
from typing import cast

from eth.abc import ComputationAPI, SignedTransactionAPI
from eth.exceptions import OutOfGas, Revert
from eth.vm.forks.cancun.transactions import CancunTransactionBuilder
from eth.vm.spoof import SpoofTransaction
from eth_abi.abi import decode
from eth_abi.exceptions import DecodingError
from eth_typing import Address

from assay.registry.chain.node import admission
from assay.registry.chain.node.blocks import CHAIN_ID, Header
from assay.registry.chain.node.chain import Chain
from assay.registry.chain.node.errors import REVERTED, RpcError

_ERROR_STRING_SELECTOR = bytes.fromhex("08c379a0")
# Covers the 2,300 that SSTORE wants left over, and one storage slot that turns out to be fresh
# because the clock or another sender moved between the estimate and the block.
_MARGIN_GAS = 25_000


@dataclass(frozen=True)
class Call:
    sender: Address
    to: Address  # empty to create a contract
    value_wei: int
    data: bytes
    gas: int
    access_list: tuple[tuple[Address, tuple[int, ...]], ...]


def output(chain: Chain, header: Header, call: Call) -> bytes:
    return _run(chain, header, call).output


def estimate_gas(chain: Chain, header: Header, call: Call) -> int:
    """Enough gas, from one run. Code that branches on the gas it has left may need more."""
    computation = _run(chain, header, call)
    # Refunds are paid only after the run, so they are not subtracted.
    gas = call.gas - computation.get_gas_remaining()
    if not computation.msg.code:
        return gas
    # Each level of calls holds back 1/64 of its gas (EIP-150).
    for _ in range(_call_depth(computation)):
        gas += gas // 63 + 1
    return min(gas + _MARGIN_GAS, call.gas)


def _run(chain: Chain, header: Header, call: Call) -> ComputationAPI:
    # Gas is free, so that an account with no funds can read.
    state = chain.state(cast(Header, header.copy(base_fee_per_gas=0)))
    unsigned = CancunTransactionBuilder.new_unsigned_dynamic_fee_transaction(
        chain_id=CHAIN_ID,
        nonce=state.get_nonce(call.sender),
        max_priority_fee_per_gas=0,
        max_fee_per_gas=0,
        gas=call.gas,
        to=call.to,
        value=call.value_wei,
        data=call.data,
        access_list=call.access_list,
    )
    transaction = cast(SignedTransactionAPI, SpoofTransaction(unsigned, from_=call.sender))
    admission.check_against(state, transaction)
    computation = state.apply_transaction(transaction)
    if computation.is_success:
        return computation
    if isinstance(computation.error, Revert):
        raise RpcError(
            _revert_message(computation.output), REVERTED, f"0x{computation.output.hex()}"
        )
    if isinstance(computation.error, OutOfGas):
        raise RpcError(f"out of gas: gas required exceeds allowance ({call.gas})")
    raise RpcError(f"execution failed: {computation.error}")


def _revert_message(data: bytes) -> str:
    if data.startswith(_ERROR_STRING_SELECTOR):
        try:
            (reason,) = decode(["bytes"], data[4:], strict=False)
        except (DecodingError, OverflowError):
            return "execution reverted"
        return f"execution reverted: {reason.decode(errors='replace')}"
    return "execution reverted"


def _call_depth(computation: ComputationAPI) -> int:
    return max((1 + _call_depth(child) for child in computation.children), default=0)
