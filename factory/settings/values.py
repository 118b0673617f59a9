"""The kinds of value that settings take. No refusal repeats the value, which may be a secret."""

import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator, Field


def _checked_address(text: str) -> str:
    """Capitals are a checksum, which catches a slip of the hand."""
    if not text:
        return text
    from eth_utils.address import is_checksum_address, is_checksum_formatted_address

    if not re.fullmatch("0x[0-9a-fA-F]{40}", text) or not int(text, 16):
        raise ValueError("an address is 0x and 40 hex digits, not all zero")
    if is_checksum_formatted_address(text) and not is_checksum_address(text):
        raise ValueError("the address's capitals do not match its checksum, so it is mistyped")
    return text


def _checked_token(text: str) -> str:
    return text if re.fullmatch("[A-Za-z]{1,16}", text) else _checked_address(text)


def _checked_url(text: str) -> str:
    if not re.fullmatch(r"(https?://\S+)?", text):
        raise ValueError("it must start with http:// or https://")
    return text


def _checked_host(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?", text):
        raise ValueError("give a name alone, such as assay.example.org, with no scheme or port")
    return text.lower()


def _checked_network(text: str) -> str:
    return str(ipaddress.ip_network(text))


def _checked_database(text: str) -> str:
    if not re.fullmatch(r"(postgres(ql)?(\+\w+)?://.*)?", text):
        raise ValueError("it must start with postgresql://, or be left out for SQLite")
    return text


Address = Annotated[str, AfterValidator(_checked_address)]
# An address, or a name that the preset knows.
Token = Annotated[str, AfterValidator(_checked_token)]
PriceId = Annotated[
    str,
    Field(pattern="^((0x)?[0-9a-fA-F]{64})?$"),
    AfterValidator(lambda text: text and "0x" + text.removeprefix("0x").lower()),
]
Url = Annotated[str, AfterValidator(_checked_url)]
DatabaseUrl = Annotated[str, AfterValidator(_checked_database)]
Host = Annotated[str, AfterValidator(_checked_host)]
Network = Annotated[str, AfterValidator(_checked_network)]
Count = Annotated[int, Field(ge=1)]
Usdc = Annotated[int, Field(ge=10, le=10**9)]
Bps = Annotated[float, Field(ge=0, le=5_000)]
Times = Annotated[float, Field(ge=1, le=1_000)]
