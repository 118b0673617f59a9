"""Hold the receipts against what the vault did on chain."""

from itertools import zip_longest
from typing import Any

from assay.factory.audit.case import Case, Mismatch, agree, require
from assay.factory.audit.layout import Receipt
from assay.factory.audit.receipt_checks import NO_VAULT
from assay.factory.audit.witness import Witness
from assay.registry.chain.receipts import Kind
from assay.registry.chain.vault import Happening
from assay.registry.ledger import Stage
from assay.sandbox.bars import iso

# A trade is sized at its bar's close, and made at the oracle's price less costs.
POSITION_TOLERANCE = 0.05


def trades(case: Case, chain: Witness) -> str:
    if chain.vault is None:
        return NO_VAULT
    signed = [one for one in case.export.receipts if one.transaction is not None]
    made = [one for one in chain.moves if one.name == "Traded"]
    receipted = {one.transaction for one in signed}
    for receipt, trade in zip_longest(signed, made[: len(signed)]):
        if trade is not None and trade.transaction not in receipted:
            raise Mismatch(f"The vault traded in {trade.transaction}, which has no receipt.")
        if trade is None or trade.transaction != receipt.transaction:
            raise Mismatch(
                f"The receipt of {iso(receipt.bar)} names {receipt.transaction}, which is not the "
                "vault's next trade."
            )
        agree(f"the trade {trade.transaction}", _as_logged(receipt), trade.figures, by="on chain")
    found = f"The vault's {len(signed):,} trades and their receipts match one to one."
    if later := made[len(signed) :]:
        require(
            _is_after_the_file(case, later[0], chain.time_of(later[0].block)),
            f"The vault traded in {later[0].transaction}, which has no receipt. If that trade was "
            "under way when the file was made, ask for a new one.",
        )
        return f"{found} It has made {len(later):,} since, which this file does not cover."
    return found


def positions(case: Case, chain: Witness) -> str:
    """A receipt could give the true target of a trade that did something else."""
    if chain.vault is None:
        return NO_VAULT
    targets = {one.transaction: one.target for one in case.export.receipts}
    cash_token, asset, cash = chain.vault.functions.cash().call(), 0, 0
    for move in chain.moves:
        figures = move.figures
        if move.name == "Funded":
            cash += figures["amount"]
        elif move.name == "Withdrawn" and figures["token"] == cash_token:
            cash -= figures["taken"]
        elif move.name == "Withdrawn":  # Nothing is taken of a token that it does not trade.
            asset -= figures["taken"]
        elif move.transaction in targets:
            paid, got = figures["amountIn"], figures["amountOut"]
            units, spent = (got, paid) if figures["buy"] else (-paid, -got)
            price = figures["value"] / max(abs(units), 1)
            before = _share(asset * price, cash)
            asset, cash = asset + units, cash - spent
            after, target = _share(asset * price, cash), targets[move.transaction]
            low, high = sorted((before, target))
            require(
                low - POSITION_TOLERANCE <= after <= high + POSITION_TOLERANCE,
                f"The trade {move.transaction} took the position from {before:.0%} to "
                f"{after:.0%} of the vault, and its target was {target:.0%}.",
            )
    return "Each trade took the vault's position towards its target, and not past it."


def _as_logged(receipt: Receipt) -> dict[str, Any]:
    if (swap := receipt.swap) is None:
        raise Mismatch(f"The receipt of {iso(receipt.bar)} has a transaction, and no swap.")
    is_sell_out = receipt.kind == Kind.SELL_OUT
    return {
        "buy": swap.buy,
        "amountIn": int(swap.amount_in),
        "amountOut": int(swap.amount_out),
        "value": int(swap.value),
        "shortfall": int(swap.shortfall),
        "barTime": 0 if is_sell_out else receipt.bar,
        "sellOut": is_sell_out,
    }


def _is_after_the_file(case: Case, trade: Happening, time: int) -> bool:
    """A replay's clock stands still, so a trade in the file's own second may be either."""
    export = case.export
    if trade.figures["sellOut"]:
        return time >= export.exported_at + (export.stage == Stage.DEMOTED)
    is_new_bar = case.bars.index_at(min(trade.figures["barTime"], time)) >= case.stop
    return is_new_bar and time >= export.exported_at


def _share(held: float, cash: int) -> float:
    return held / (held + cash) if held else 0.0
