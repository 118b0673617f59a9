"""A PolicyGuard's structs and logs, in Python's terms. Amounts are in the cash token's units."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from eth_typing import HexStr
from web3.contract import Contract
from web3.logs import DISCARD

from assay.registry.chain import rpc

PPM = 10**6
_LOG_BLOCKS = 9_000  # Public nodes refuse wider searches.


class Policy(NamedTuple):
    venue: str
    expiry: int
    max_trade: int
    daily_turnover: int
    term_turnover: int
    shortfall_budget: int
    max_slippage_ppm: int
    sell_out_slippage_ppm: int
    max_drawdown_ppm: int
    max_price_age: int
    max_confidence_ppm: int


class State(NamedTuple):
    asset_balance: int
    cash_balance: int
    expiry: int
    ended: bool
    max_trade: int
    daily_turnover_left: int
    term_turnover_left: int
    shortfall_left: int
    last_bar: int
    last_trade_at: int
    demoted: bool


@dataclass(frozen=True)
class Happening:
    """A log of a vault."""

    name: str
    transaction: str
    figures: dict[str, Any]


def state(vault: Contract) -> State:
    with rpc.explaining():
        return State(*vault.functions.state().call())


def policy(vault: Contract) -> Policy:
    with rpc.explaining():
        return Policy(*vault.functions.policy().call())


def swap_in(vault: Contract, transaction: str) -> dict[str, Any]:
    """The figures of the trade that a mined transaction made."""
    with rpc.explaining():
        receipt = vault.w3.eth.get_transaction_receipt(HexStr(transaction))
    (log,) = vault.events.Traded.process_receipt(receipt, errors=DISCARD)
    swap = log["args"]
    return {
        "buy": swap["buy"],
        "amount_in": swap["amountIn"],
        "amount_out": swap["amountOut"],
        "value": swap["value"],
        "shortfall": swap["shortfall"],
    }


def happenings(vault: Contract, after_block: int) -> tuple[list[Happening], int]:
    """The trades and withdrawals since a block, and the last block searched."""
    with rpc.explaining():
        head = vault.w3.eth.block_number
        found = [
            Happening(log["event"], log["transactionHash"].to_0x_hex(), dict(log["args"]))
            for first in range(after_block + 1, head + 1, _LOG_BLOCKS)
            for event in (vault.events.Traded, vault.events.Withdrawn)
            for log in event.get_logs(None, first, min(first + _LOG_BLOCKS - 1, head))
        ]
    return found, head
