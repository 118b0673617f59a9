"""Every JSON-RPC method that the node has. None signs, and only one writes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from eth.abc import StateAPI

from assay.registry.chain.node import admission, params, results, simulation
from assay.registry.chain.node.blocks import BASE_FEE_WEI, CHAIN_ID, Block, Header, Log
from assay.registry.chain.node.chain import Chain
from assay.registry.chain.node.errors import INVALID_PARAMS, RpcError

# A block is final when it is made, and nothing waits in a pool.
_HEAD_TAGS = ("latest", "pending", "safe", "finalized")
_MAX_FEE_HISTORY_BLOCKS = 1024


def _get_balance(chain: Chain, address: object, block: object = None) -> str:
    return hex(_state(chain, block).get_balance(params.address(address)))


def _get_code(chain: Chain, address: object, block: object = None) -> str:
    return results.data(_state(chain, block).get_code(params.address(address)))


def _get_storage_at(chain: Chain, address: object, slot: object, block: object = None) -> str:
    value = _state(chain, block).get_storage(params.address(address), params.quantity(slot))
    return results.data(value.to_bytes(32))


def _get_transaction_count(chain: Chain, address: object, block: object = None) -> str:
    return hex(_state(chain, block).get_nonce(params.address(address)))


def _call(chain: Chain, call: object, block: object = None) -> str:
    return results.data(simulation.output(chain, _call_header(chain, block), params.call(call)))


def _estimate_gas(chain: Chain, call: object, block: object = None) -> str:
    header = _call_header(chain, "pending" if block in (None, "latest") else block)
    return hex(simulation.estimate_gas(chain, header, params.call(call)))


def _send_raw_transaction(chain: Chain, raw: object) -> str:
    return results.data(chain.mine(params.data(raw)))


def _get_transaction(chain: Chain, transaction_hash: object) -> dict[str, Any] | None:
    block = chain.store.block_by_transaction(params.word(transaction_hash))
    if block is None or block.transaction is None:
        return None
    return results.transaction(block.header, block.transaction)


def _get_receipt(chain: Chain, transaction_hash: object) -> dict[str, Any] | None:
    block = chain.store.block_by_transaction(params.word(transaction_hash))
    if block is None or block.transaction is None:
        return None
    number = block.header.block_number
    return results.receipt(block.header, block.transaction, chain.store.logs(number, number))


def _get_block_by_number(chain: Chain, tag: object, full: object = False) -> dict[str, Any] | None:
    block = chain.store.block_by_number(_number(chain, tag))
    return results.block(block, params.boolean(full)) if block else None


def _get_block_by_hash(chain: Chain, key: object, full: object = False) -> dict[str, Any] | None:
    block = chain.store.block_by_hash(params.word(key))
    return results.block(block, params.boolean(full)) if block else None


def _get_logs(chain: Chain, log_filter: object) -> list[dict[str, Any]]:
    given = params.fields(log_filter)
    first, last = log_range(chain, given)
    addresses = [params.address(value) for value in params.alternatives(given.get("address"))]
    topics = [
        [params.word(topic) for topic in params.alternatives(position)]
        for position in params.array(given.get("topics", []))
    ]
    logs = chain.store.logs(first, last, addresses)
    return [results.log(log) for log in logs if _has_topics(log, topics)]


def log_range(chain: Chain, given: Mapping[str, Any]) -> tuple[int, int]:
    """The first and last block of a log filter."""
    if "blockHash" not in given:
        head = chain.store.head().header.block_number
        first, last = (
            head if tag in _HEAD_TAGS else _number(chain, tag)
            for tag in (given.get("fromBlock", "latest"), given.get("toBlock", "latest"))
        )
    elif "fromBlock" in given or "toBlock" in given:
        raise RpcError("cannot specify both blockHash and fromBlock/toBlock", INVALID_PARAMS)
    else:
        first = last = _block(chain, {"blockHash": given["blockHash"]}).header.block_number
    if first > last:
        raise RpcError("invalid block range params", INVALID_PARAMS)
    return first, last


def _fee_history(
    chain: Chain, count: object, newest: object, percentiles: object = None
) -> dict[str, Any]:
    # geth takes this one quantity as a JSON number too, and some clients rely on it.
    wanted = params.quantity(hex(count) if type(count) is int else count)
    end = _block(chain, newest).header.block_number + 1
    oldest = max(0, end - min(wanted, _MAX_FEE_HISTORY_BLOCKS))
    blocks = [_block(chain, hex(number)) for number in range(oldest, end)]
    history: dict[str, Any] = {
        "oldestBlock": hex(oldest),
        "baseFeePerGas": [hex(BASE_FEE_WEI)] * (len(blocks) + 1),
        "gasUsedRatio": [block.header.gas_used / block.header.gas_limit for block in blocks],
    }
    if percentiles is not None and (width := len(params.array(percentiles))):
        history["reward"] = [[hex(_tip_wei(block))] * width for block in blocks]
    return history


METHODS: Mapping[str, Callable[..., object]] = {
    "web3_clientVersion": lambda _chain: "assay-dev/py-evm",
    "net_version": lambda _chain: str(CHAIN_ID),
    "eth_chainId": lambda _chain: hex(CHAIN_ID),
    "eth_accounts": lambda _chain: [],
    "eth_blockNumber": lambda chain: hex(chain.store.head().header.block_number),
    "eth_gasPrice": lambda _chain: hex(BASE_FEE_WEI),
    "eth_maxPriorityFeePerGas": lambda _chain: "0x0",
    "eth_feeHistory": _fee_history,
    "eth_getBalance": _get_balance,
    "eth_getCode": _get_code,
    "eth_getStorageAt": _get_storage_at,
    "eth_getTransactionCount": _get_transaction_count,
    "eth_call": _call,
    "eth_estimateGas": _estimate_gas,
    "eth_sendRawTransaction": _send_raw_transaction,
    "eth_getTransactionByHash": _get_transaction,
    "eth_getTransactionReceipt": _get_receipt,
    "eth_getBlockByNumber": _get_block_by_number,
    "eth_getBlockByHash": _get_block_by_hash,
    "eth_getLogs": _get_logs,
}


def _number(chain: Chain, tag: object) -> int:
    if tag in _HEAD_TAGS:
        return chain.store.head().header.block_number
    return 0 if tag == "earliest" else params.quantity(tag, bits=63)


def _block(chain: Chain, reference: object) -> Block:
    """The block that a tag, a number, a hash or an EIP-1898 object names."""
    if isinstance(reference, dict):
        reference = reference.get("blockHash") or reference.get("blockNumber") or reference
    if reference is None or reference in _HEAD_TAGS:
        return chain.store.head()
    if isinstance(reference, str) and len(reference) == 66:
        block = chain.store.block_by_hash(params.word(reference))
    else:
        block = chain.store.block_by_number(_number(chain, reference))
    if block is None:
        raise RpcError("header not found")
    return block


def _state(chain: Chain, reference: object) -> StateAPI:
    return chain.state(_block(chain, reference).header)


def _call_header(chain: Chain, reference: object) -> Header:
    """The head may be days old on an idle chain, so a call at the head sees the clock's time."""
    if reference not in (None, "latest", "pending"):
        return _block(chain, reference).header
    pending = chain.pending_header()
    if reference == "pending":
        return pending
    return cast(Header, pending.copy(block_number=pending.block_number - 1))


def _has_topics(log: Log, wanted: Sequence[Sequence[bytes]]) -> bool:
    return len(wanted) <= len(log.topics) and all(
        not choices or topic in choices for topic, choices in zip(log.topics, wanted, strict=False)
    )


def _tip_wei(block: Block) -> int:
    if block.transaction is None:
        return 0
    return results.gas_price_wei(admission.decode(block.transaction.raw)) - BASE_FEE_WEI
