"""Blocks, transactions, receipts and logs in their JSON-RPC shapes."""

from collections.abc import Sequence
from typing import Any

import rlp
from eth._utils.address import generate_contract_address
from eth.abc import SignedTransactionAPI
from eth.constants import BLANK_ROOT_HASH, ZERO_HASH32

from assay.registry.chain.node import admission
from assay.registry.chain.node.blocks import BASE_FEE_WEI, CHAIN_ID, Block, Header, Log, Mined


def data(value: bytes) -> str:
    return f"0x{value.hex()}"


def block(source: Block, full_transactions: bool) -> dict[str, Any]:
    header, mined = source.header, source.transaction
    body = [admission.decode(mined.raw)] if mined else []
    transactions: list[object] = []
    if mined:
        transactions.append(transaction(header, mined) if full_transactions else data(mined.hash))
    return {
        "number": hex(header.block_number),
        "hash": data(header.hash),
        "parentHash": data(header.parent_hash),
        "timestamp": hex(header.timestamp),
        "gasLimit": hex(header.gas_limit),
        "gasUsed": hex(header.gas_used),
        "baseFeePerGas": hex(BASE_FEE_WEI),
        "stateRoot": data(header.state_root),
        "transactionsRoot": data(header.transaction_root),
        "receiptsRoot": data(header.receipt_root),
        "logsBloom": data(header.bloom.to_bytes(256)),
        "miner": data(header.coinbase),
        "difficulty": hex(header.difficulty),
        "extraData": data(header.extra_data),
        "mixHash": data(header.mix_hash),
        "nonce": data(header.nonce),
        "sha3Uncles": data(header.uncles_hash),
        "withdrawalsRoot": data(BLANK_ROOT_HASH),
        "blobGasUsed": hex(header.blob_gas_used),
        "excessBlobGas": hex(header.excess_blob_gas),
        "parentBeaconBlockRoot": data(ZERO_HASH32),
        "size": hex(len(rlp.encode([header, body, [], []]))),
        "transactions": transactions,
        "uncles": [],
        "withdrawals": [],
    }


def transaction(header: Header, mined: Mined) -> dict[str, Any]:
    signed = admission.decode(mined.raw)
    result = {
        **_placement(header, mined, signed),
        "hash": data(mined.hash),
        "chainId": hex(CHAIN_ID),
        "nonce": hex(signed.nonce),
        "value": hex(signed.value),
        "input": data(signed.data),
        "gas": hex(signed.gas),
        "gasPrice": hex(gas_price_wei(signed)),
        "r": hex(signed.r),
        "s": hex(signed.s),
    }
    if signed.type_id is None:
        return {**result, "v": hex(35 + 2 * CHAIN_ID + signed.y_parity)}
    result["v"] = result["yParity"] = hex(signed.y_parity)
    result["accessList"] = [
        {"address": data(address), "storageKeys": [data(slot.to_bytes(32)) for slot in slots]}
        for address, slots in signed.access_list
    ]
    if signed.type_id == 2:
        result["maxFeePerGas"] = hex(signed.max_fee_per_gas)
        result["maxPriorityFeePerGas"] = hex(signed.max_priority_fee_per_gas)
    return result


def receipt(header: Header, mined: Mined, logs: Sequence[Log]) -> dict[str, Any]:
    signed = admission.decode(mined.raw)
    created = None if signed.to else data(generate_contract_address(mined.sender, signed.nonce))
    return {
        **_placement(header, mined, signed),
        "transactionHash": data(mined.hash),
        "status": hex(mined.succeeded),
        "contractAddress": created,
        "gasUsed": hex(header.gas_used),
        "cumulativeGasUsed": hex(header.gas_used),
        "effectiveGasPrice": hex(gas_price_wei(signed)),
        "logs": [log(entry) for entry in logs],
        "logsBloom": data(header.bloom.to_bytes(256)),
    }


def log(entry: Log) -> dict[str, Any]:
    return {
        "address": data(entry.address),
        "topics": [data(topic) for topic in entry.topics],
        "data": data(entry.data),
        "blockNumber": hex(entry.block_number),
        "blockHash": data(entry.block_hash),
        "transactionHash": data(entry.transaction_hash),
        "transactionIndex": "0x0",
        "logIndex": hex(entry.index),
        "removed": False,
    }


def gas_price_wei(signed: SignedTransactionAPI) -> int:
    return min(signed.max_fee_per_gas, BASE_FEE_WEI + signed.max_priority_fee_per_gas)


def _placement(header: Header, mined: Mined, signed: SignedTransactionAPI) -> dict[str, Any]:
    return {
        "blockHash": data(header.hash),
        "blockNumber": hex(header.block_number),
        "transactionIndex": "0x0",
        "type": hex(signed.type_id or 0),
        "from": data(mined.sender),
        "to": data(signed.to) if signed.to else None,
    }
