"""Read JSON-RPC parameters. Whatever is malformed becomes an "invalid params" error."""

import re
import reprlib
from collections.abc import Sequence
from typing import Any

from eth_typing import Address

from assay.registry.chain.node.blocks import BLOCK_GAS_LIMIT, CHAIN_ID
from assay.registry.chain.node.errors import INVALID_PARAMS, RpcError
from assay.registry.chain.node.simulation import Call

_HEX = re.compile(r"0x[0-9a-fA-F]*")


def invalid(expected: str, value: object) -> RpcError:
    return RpcError(
        f"invalid argument: expected {expected}, got {reprlib.repr(value)}", INVALID_PARAMS
    )


def quantity(value: object, bits: int = 256) -> int:
    if isinstance(value, str) and _HEX.fullmatch(value) and value != "0x":
        number = int(value, 16)
        if number.bit_length() <= bits:
            return number
    raise invalid(f"a hex number of at most {bits} bits", value)


def data(value: object) -> bytes:
    if isinstance(value, str) and _HEX.fullmatch(value) and len(value) % 2 == 0:
        return bytes.fromhex(value[2:])
    raise invalid("hex bytes", value)


def address(value: object) -> Address:
    return Address(_sized(value, 20))


def word(value: object) -> bytes:
    return _sized(value, 32)


def boolean(value: object) -> bool:
    if isinstance(value, bool):
        return value
    raise invalid("true or false", value)


def array(value: object) -> list[Any]:
    if isinstance(value, list):
        return value
    raise invalid("an array", value)


def fields(value: object) -> dict[str, Any]:
    """An object without its nulls, which clients send for fields that they leave out."""
    if isinstance(value, dict):
        return {name: field for name, field in value.items() if field is not None}
    raise invalid("an object", value)


def alternatives(value: object) -> Sequence[object]:
    """A log filter's null (anything), single value or array of values."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def call(value: object) -> Call:
    given = fields(value)
    if "chainId" in given and quantity(given["chainId"]) != CHAIN_ID:
        raise invalid(f"chainId {hex(CHAIN_ID)}", given["chainId"])
    return Call(
        sender=address(given["from"]) if "from" in given else Address(bytes(20)),
        to=address(given["to"]) if "to" in given else Address(b""),
        value_wei=quantity(given.get("value", "0x0")),
        data=data(given.get("input", given.get("data", "0x"))),
        gas=min(quantity(given.get("gas", "0x0")) or BLOCK_GAS_LIMIT, BLOCK_GAS_LIMIT),
        access_list=tuple(_access(entry) for entry in array(given.get("accessList", []))),
    )


def _access(value: object) -> tuple[Address, tuple[int, ...]]:
    given = fields(value)
    slots = array(given.get("storageKeys", []))
    return address(given.get("address")), tuple(quantity(slot) for slot in slots)


def _sized(value: object, length: int) -> bytes:
    decoded = data(value)
    if len(decoded) != length:
        raise invalid(f"{length} hex bytes", value)
    return decoded
