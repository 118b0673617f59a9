"""Which signed transactions may be mined. Clients match on these messages, so they are geth's."""

from eth.abc import SignedTransactionAPI, StateAPI
from eth.vm.forks.cancun.transactions import CancunTransactionBuilder
from eth.vm.forks.shanghai.constants import MAX_INITCODE_SIZE
from eth_utils.address import to_checksum_address

from assay.registry.chain.node.blocks import BASE_FEE_WEI, BLOCK_GAS_LIMIT, CHAIN_ID
from assay.registry.chain.node.errors import INVALID_PARAMS, RpcError

_UNSUPPORTED_TYPES = range(3, 0x80)
# EIP-2: half the order of secp256k1.
_MAX_S = 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFF5D576E7357A4501DDFE92F46681B20A0


def decode(raw: bytes) -> SignedTransactionAPI:
    if raw and raw[0] in _UNSUPPORTED_TYPES:
        raise RpcError("transaction type not supported")
    try:
        return CancunTransactionBuilder.decode(raw)
    except Exception as error:  # rlp, py-evm and eth-utils share no base class
        raise RpcError(f"rlp: cannot decode the transaction: {error}", INVALID_PARAMS) from error


def check_alone(transaction: SignedTransactionAPI) -> None:
    """The checks that need no state, and so no lock."""
    try:
        chain_id, _ = transaction.chain_id, transaction.sender
    except Exception as error:
        raise RpcError("invalid sender: invalid transaction v, r, s values") from error
    if transaction.s > _MAX_S:
        raise RpcError("invalid sender: invalid transaction v, r, s values")
    if chain_id is None:
        raise RpcError("only replay-protected (EIP-155) transactions allowed over RPC")
    if chain_id != CHAIN_ID:
        raise RpcError(
            f"invalid sender: invalid chain id for signer: have {chain_id} want {CHAIN_ID}"
        )
    if transaction.gas > BLOCK_GAS_LIMIT:
        raise RpcError("exceeds block gas limit")
    if transaction.max_priority_fee_per_gas > transaction.max_fee_per_gas:
        raise RpcError("max priority fee per gas higher than max fee per gas")
    if transaction.max_fee_per_gas < BASE_FEE_WEI:
        raise RpcError(
            "max fee per gas less than block base fee: "
            f"maxFeePerGas: {transaction.max_fee_per_gas}, baseFee: {BASE_FEE_WEI}"
        )


def check_against(state: StateAPI, transaction: SignedTransactionAPI) -> None:
    """The checks that a simulated transaction must pass too."""
    if not transaction.to and len(transaction.data) > MAX_INITCODE_SIZE:
        raise RpcError(
            f"max initcode size exceeded: code size {len(transaction.data)}, "
            f"limit {MAX_INITCODE_SIZE}"
        )
    if transaction.gas < transaction.intrinsic_gas:
        raise RpcError(
            f"intrinsic gas too low: have {transaction.gas}, want {transaction.intrinsic_gas}"
        )
    nonce = state.get_nonce(transaction.sender)
    if transaction.nonce != nonce:
        raise RpcError(
            f"nonce too {'low' if transaction.nonce < nonce else 'high'}: "
            f"address {to_checksum_address(transaction.sender)}, "
            f"tx: {transaction.nonce} state: {nonce}"
        )
    balance_wei = state.get_balance(transaction.sender)
    cost_wei = transaction.gas * transaction.max_fee_per_gas + transaction.value
    if balance_wei < cost_wei:
        raise RpcError(
            "insufficient funds for gas * price + value: "
            f"address {to_checksum_address(transaction.sender)} have {balance_wei} want {cost_wei}"
        )
