"""Trade a vault towards its strategy's target, and sign a receipt for all that it does."""

from typing import Any

from sqlalchemy import select

from assay.factory.home import Home
from assay.factory.markets import store
from assay.factory.markets.store import Market
from assay.registry.chain import dev_market, outbox, receipts, vault
from assay.registry.chain.dev_market import DevMarket
from assay.registry.chain.receipts import Kind
from assay.registry.chain.signers import Role
from assay.registry.ledger import lifecycle
from assay.registry.ledger.tables import IntentRow, ReceiptRow, VaultRow
from assay.sandbox import Bars, Decisions


def dev_market_of(home: Home, market: Market) -> DevMarket:
    """The pool charges the market's fee and slippage, so a vault does no better than paper."""
    cost_ppm = round((market.costs.fee_bps + market.costs.slippage_bps) * 100)
    return dev_market.open_market(home.chain, market.name, cost_ppm)


def is_fresh(home: Home, market: str, seen: Bars) -> bool:
    """Whether the last of these bars has just closed, and the feed casts no doubt on its price."""
    with home.ledger.read() as db:
        return home.now(db) - seen.end < seen.bar_seconds and store.held(db, market) is None


class Wallet:
    """`seen` is always the market's bars up to the one that is being answered."""

    def __init__(self, home: Home, code_hash: str, market: Market) -> None:
        self.home = home
        self.dev = dev_market_of(home, market)
        self.contract = home.chain.contract(f"vault:{code_hash}")
        self._domain = receipts.Domain(home.chain.outbox.chain_id, self.contract.address)
        with home.ledger.read() as db:
            self.row = db.get_one(VaultRow, code_hash)
        self._write_missing_receipts()

    @property
    def expiry(self) -> int:
        return 0 if self.row.policy is None else int(self.row.policy["expiry"])

    def worth(self, state: vault.State, price: float) -> int:
        return state.cash_balance + int(state.asset_balance * self._cash_per_unit(price))

    def has_traded(self) -> bool:
        query = select(ReceiptRow).filter_by(code_hash=self.row.code_hash)
        with self.home.ledger.read() as db:
            return db.scalar(query.where(ReceiptRow.transaction.is_not(None)).limit(1)) is not None

    def has_work(self, decisions: Decisions, bars: Bars, bar: int) -> bool:
        """Whether a new target or an earlier miss calls for something at this bar."""
        last = self._last
        if last is not None and last.bar_time >= bars.time[bar]:
            return False
        return (
            last is None or not last.reached_target or bool(self._unanswered(decisions, bars, bar))
        )

    def follow(self, decisions: Decisions, seen: Bars) -> None:
        bar, unanswered = len(seen) - 1, self._unanswered(decisions, seen, len(seen) - 1)
        for missed in unanswered[:-1]:
            purpose = _purpose(seen[: missed + 1], decisions.target_at(missed), Kind.SUPERSEDED)
            self._write(purpose | {"reached_target": False})
        kind = Kind.DECISION if unanswered[-1:] == [bar] else Kind.CATCH_UP
        target, price = decisions.target_at(bar), float(seen.close[-1])
        state = vault.state(self.contract)
        held = state.asset_balance * self._cash_per_unit(price)
        gap = target * self.worth(state, price) - held
        size = min(abs(gap), state.max_trade, state.daily_turnover_left)
        dust = self.dev.cash_unit  # Under one USDC, rounding alone would pass the slippage limit.

        if abs(gap) < dust:
            self._write(_purpose(seen, target, kind) | {"reached_target": True})
        elif state.ended or size < dust or size > state.term_turnover_left:
            name = "daily_turnover_exceeded" if size < dust else "term_turnover_exceeded"
            if unanswered:
                detail = {"refusal": "term_ended" if state.ended else name}
                self._write(
                    _purpose(seen, target, Kind.REFUSED) | {"reached_target": False}, detail
                )
            if held > state.term_turnover_left:
                self.sell_out(seen)
        else:
            whole = size == abs(gap)
            if gap > 0:
                amount = min(int(size), state.cash_balance)
            elif whole and target == 0:
                amount = state.asset_balance
            else:  # One unit under, since the vault rounds a sale's value up.
                amount = min(int((size - 1) / self._cash_per_unit(price)), state.asset_balance)
            purpose = _purpose(seen, target, kind) | {"reached_target": whole}
            intent = self._send(seen, purpose, "trade", gap > 0, amount, int(seen.time[-1]))
            if str(intent.refusal).startswith("shortfall_budget_exceeded"):
                self.sell_out(seen)

    def sell_out(self, seen: Bars) -> bool:
        """Sell all of the asset, and say whether none is left."""
        with self.home.chain.outbox.lock:  # The operator's command may be doing the same.
            if vault.state(self.contract).asset_balance == 0:
                return True
            if not is_fresh(self.home, self.dev.name, seen):
                return False
            purpose = _purpose(seen, 0.0, Kind.SELL_OUT) | {"reached_target": False}
            return self._send(seen, purpose, "sellOut").status == outbox.MINED

    def foreign_trade(self) -> str | None:
        """Record outside withdrawals, and name any trade that matches no intent of ours."""
        self.home.chain.outbox.reconcile()
        found, head = vault.happenings(self.contract, self.row.scanned_block)
        with self.home.ledger.write() as db:
            mined = select(IntentRow.transaction).filter_by(recipient=self.contract.address)
            ours = set(db.scalars(mined.where(IntentRow.nonce.is_not(None))))
            outside = [one for one in found if one.transaction not in ours]
            if trades := [one.transaction for one in outside if one.name == "Traded"]:
                return trades[0]
            for one in outside:
                reason = f"The owner withdrew from the vault in {one.transaction}."
                lifecycle.note(
                    db, self.row.code_hash, "withdrawal", self.home.now(db), reason, **one.figures
                )
            self.row = db.get_one(VaultRow, self.row.code_hash)
            self.row.scanned_block = head
        return None

    def _cash_per_unit(self, price: float) -> float:
        return price * self.dev.cash_unit / self.dev.asset_unit

    def _unanswered(self, decisions: Decisions, bars: Bars, bar: int) -> list[int]:
        """The bars since the last receipt at which the target changed."""
        after = self.row.first_bar_time - 1 if self._last is None else self._last.bar_time
        span = decisions.bars.searchsorted((bars.index_at(after, "right"), bar + 1))
        return [int(changed) for changed in decisions.bars[span[0] : span[1]]]

    def _send(
        self, seen: Bars, purpose: dict[str, Any], function: str, *arguments: Any
    ) -> IntentRow:
        chain, code_hash = self.home.chain, self.row.code_hash
        self.dev.publish(float(seen.close[-1]), seen.end)
        intent = chain.outbox.attempt(
            f"{function}:{code_hash}:{seen.time[-1]}",
            chain.call(Role.TRADER, self.contract, function, *arguments),
            code_hash=code_hash,
            purpose=purpose,
        )
        self._write_missing_receipts()
        return intent

    def _write_missing_receipts(self) -> None:
        """A trade's receipt is made from its intent, so a crash between the two loses nothing."""
        with self.home.chain.outbox.lock:
            self.home.chain.outbox.reconcile()
            with self.home.ledger.read() as db:
                self._last = receipts.latest(db, self.row.code_hash)
                query = select(IntentRow).filter_by(code_hash=self.row.code_hash)
                query = query.outerjoin(ReceiptRow, ReceiptRow.intent_id == IntentRow.id)
                query = query.where(
                    ReceiptRow.intent_id.is_(None), IntentRow.status != outbox.ABANDONED
                )
                intents = db.scalars(query.order_by(IntentRow.id)).all()
            for intent in intents:
                fields = {**(intent.purpose or {}), "intent_id": intent.id}
                if intent.status == outbox.MINED:
                    swap = vault.swap_in(self.contract, str(intent.transaction))
                    self._write(fields | {"transaction": intent.transaction}, swap)
                else:
                    refused = {"kind": Kind.REFUSED, "reached_target": False}
                    self._write(fields | refused, {"refusal": intent.refusal})

    def _write(self, fields: dict[str, Any], detail: dict[str, Any] | None = None) -> None:
        receipt = ReceiptRow(code_hash=self.row.code_hash, detail=detail or {}, **fields)
        with self.home.ledger.write() as db:
            receipts.append(db, receipt, self._domain, self.home.chain.signers[Role.TRADER])
        self._last = receipt


def _purpose(seen: Bars, target: float, kind: Kind) -> dict[str, Any]:
    return {
        "bar_time": int(seen.time[-1]),
        "bars_digest": seen.digest(),
        "target": target,
        "kind": kind,
    }
