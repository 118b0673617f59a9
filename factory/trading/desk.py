"""One seat in the trader's hands: at each bar it may be demoted, passed, funded or traded."""

import json
from dataclasses import asdict

from assay.factory.home import Home
from assay.factory.markets import store
from assay.factory.markets.store import Market
from assay.factory.scoring.forward import Forward, e_text
from assay.factory.trading import demotion, funding, paper, post_mortem, publishing, wallet
from assay.factory.trading.evidence import Evidence
from assay.factory.trading.post_mortem import Cause
from assay.factory.trading.replay import Replay
from assay.registry import RegistryError
from assay.registry.chain import vault
from assay.registry.ledger import Stage, Transaction, lifecycle
from assay.registry.ledger.tables import SeatRow, StrategyRow
from assay.sandbox import Bars, Decisions
from assay.sandbox.bars import iso

WAITING_FOR_GATE = "the forward gate to hold again"


class Desk:
    """`market` may hold bars that lie ahead. What is done at a bar depends on none of them."""

    def __init__(self, home: Home, row: StrategyRow, seat: SeatRow, market: Market) -> None:
        self._home, self._market, self._bars = home, market, market.bars
        self.code_hash, self.stage, self._waiting_for = row.code_hash, row.stage, row.waiting_for
        self.market = market.name
        self._evidence = Evidence.from_text(seat.evidence)
        store.check_pin(market, self._evidence.bar_count, self._evidence.bars_digest)
        self._registered_at = seat.registered_at or 0
        on_record = Decisions.from_bytes(seat.decisions)
        is_stepped = on_record.stop > self._bars.index_at(self._evidence.spans.search_end)
        self._replay = Replay(row.source, self._bars, on_record, is_stepped=is_stepped)
        self._saved = self._replay.decisions.stop
        self._wallet = (
            wallet.Wallet(home, row.code_hash, market) if row.stage == Stage.LIVE else None
        )
        self._closed = 0
        self._looked = False

    def close(self) -> None:
        self._replay.close()

    def prepare(self, market: Market, until: int) -> None:
        """Take the decisions up to then. They never wait for the wallet, so they can come first."""
        if market is not self._market:
            store.check_pin(market, len(self._bars), self._bars.digest())
            if len(market.bars) > len(self._bars):
                self._replay.extend(market.bars)
            self._market, self._bars, self._looked = market, market.bars, False
        self._first = paper.first_forward_bar(self._bars, self._registered_at)
        self._replay.advance(len(self._bars.closed_by(until)), prime=not self._home.is_replay)
        record = self._record()  # Too large to keep for every seat, and seldom needed again.
        self._breach, self._ready_at, self._passes = record.breach, record.ready_at, record.passes
        self._no_room = False
        self._outside_cause = _outside_cause(self._wallet) if self._wallet else None

    def is_called(self, moment: int) -> bool:
        """Whether the bars that have closed by this moment call for anything."""
        closed = self._bars.index_at(moment - self._bars.bar_seconds, "right")
        is_new = closed != self._closed or self._outside_cause or not self._looked
        if self.stage == Stage.DEMOTED or not is_new:
            return False
        self._closed, self._looked = closed, True
        return self._has_work(moment)

    def act(self, moment: int) -> None:
        with self._home.ledger.write() as db:
            self._home.move_clock(db, moment)
            self.save(db)
        try:
            if self.stage != Stage.DEMOTED:
                self._work()
        except RegistryError:
            with self._home.ledger.write() as db:
                self.save(db)
            if self.stage != Stage.DEMOTED or self._ending():  # Else the operator came first.
                raise

    def save(self, db: Transaction) -> None:
        """Store the decisions so far, and learn of a demotion by the operator."""
        self.stage = db.get_one(StrategyRow, self.code_hash).stage
        if self.stage != Stage.DEMOTED:
            seat, decided = db.get_one(SeatRow, self.code_hash), self._decided()
            if decided.stop > self._saved:
                if not self._home.is_replay:
                    self._note_missed(db, self._bars[max(self._saved, self._first) : decided.stop])
                seat.decisions, self._saved = decided.to_bytes(), decided.stop

    def _note_missed(self, db: Transaction, new: Bars) -> None:
        """Paper counts them as an unbroken run would have. No vault could act on them."""
        now = self._home.now(db)
        if count := len(missed := new.closed_by(now - new.bar_seconds)):
            first, last = iso(missed.time[0]), iso(missed.time[-1])
            reason = f"It missed {count:,} bar{'s' * (count > 1)}, {first} to {last}: decided late."
            lifecycle.note(
                db, self.code_hash, "missed", now, reason, bars=count, first=first, last=last
            )

    @property
    def _bar(self) -> int:
        """The latest closed bar, counted among the forward ones. Negative before the first."""
        return min(self._closed, self._replay.decisions.stop) - 1 - self._first

    def _record(self) -> Forward:
        return paper.follow(self._evidence, self._registered_at, self._replay.decisions, self._bars)

    def _decided(self) -> Decisions:
        """The decisions up to now, or up to the bar that ends the record."""
        stop, breach = min(self._closed, self._replay.decisions.stop), self._breach
        return self._replay.decisions.until(
            stop if breach is None else min(stop, self._first + breach.bar + 1)
        )

    def _ending(self) -> Cause | None:
        breach, fault = self._breach, self._replay.fault
        if breach is not None and breach.bar <= self._bar:
            return post_mortem.of_breach(breach, self._evidence, self._record())
        if fault is not None and fault.bar < self._closed:
            return post_mortem.of_fault(fault.problem, int(self._bars.time[fault.bar]))
        return self._outside_cause

    def _has_passed(self) -> bool:
        ready_at, breach = self._ready_at, self._breach
        if self.stage != Stage.PAPER or ready_at is None:
            return False
        return ready_at <= self._bar and (breach is None or ready_at < breach.bar)

    def _has_work(self, moment: int) -> bool:
        if self._ending() or self._has_passed():
            return True
        if self._wallet is not None:
            return moment >= self._wallet.expiry or self._wallet.has_work(
                self._replay.decisions, self._bars, self._closed - 1
            )
        if self.stage != Stage.READY:
            return False
        if self._passes[self._bar]:
            return not self._no_room
        return self._waiting_for != WAITING_FOR_GATE

    def _work(self) -> None:
        if self._has_passed():
            self._mark_ready(self._ready_at or 0)
        if self._wallet is not None and vault.state(self._wallet.contract).demoted:
            self._outside_cause = _outside_cause(self._wallet)
        if cause := self._ending():
            demotion.demote(self._home, self.code_hash, cause, self._decided())
            self.stage = Stage.DEMOTED
            return
        seen = self._bars[: self._closed]
        if not wallet.is_fresh(self._home, self.market, seen):
            return
        if self.stage == Stage.READY:
            self._fund()
        elif self._wallet is not None:
            if self._home.now() >= self._wallet.expiry:
                e_value = float(self._record().e_value[self._bar])
                funding.renew(self._wallet, self._evidence, seen, e_value)
            if self._wallet.has_work(self._replay.decisions, seen, len(seen) - 1):
                self._wallet.follow(self._replay.decisions, seen)

    def _mark_ready(self, bar: int) -> None:
        seen, now = self._bars[: self._first + bar + 1], paper.standing(self._record(), bar + 1)
        figures = {"bar": iso(seen.time[-1]), "bars_digest": seen.digest(), **asdict(now)}
        reason = (
            f"It passed the forward gate with E = {e_text(now.e_value)}, {now.fills} fills and "
            f"{now.active_weeks} active weeks."
        )
        with self._home.ledger.write() as db:
            row = db.get_one(StrategyRow, self.code_hash)
            lifecycle.advance(db, row, "pass", self._home.now(db), reason, **figures)
            db.get_one(SeatRow, self.code_hash).forward_evidence = json.dumps(figures)
        self.stage = Stage.READY
        publishing.publish(self._home, self.code_hash)

    def _fund(self) -> None:
        """The gate is checked again now. The vault's first trade comes with the next bar."""
        home, usdc = self._home, self._home.settings.wallets.probation_usdc
        if not funding.is_begun(home, self.code_hash):
            if not self._passes[self._bar]:
                return self._wait_for(WAITING_FOR_GATE)
            if not funding.has_room(home, usdc, new_vault=True):
                self._no_room = True
                return self._wait_for(funding.WAITING_FOR_ROOM)
        self._wallet = funding.fund(home, self._evidence, self._market, self._bars[: self._closed])
        self.stage = Stage.LIVE
        return None

    def _wait_for(self, what: str) -> None:
        self._waiting_for = what
        with self._home.ledger.write() as db:
            if (row := db.get_one(StrategyRow, self.code_hash)).stage == Stage.READY:
                row.waiting_for = what


def _outside_cause(purse: wallet.Wallet) -> Cause | None:
    if transaction := purse.foreign_trade():
        sentence = (
            f"The vault traded in {transaction}, which matches no intent in the outbox. "
            "The trading key may have been stolen."
        )
        return Cause("policy", sentence, {"transaction": transaction})
    if vault.state(purse.contract).demoted:
        return Cause(
            "drawdown", "The vault lost more than its policy allows, and was demoted on chain."
        )
    return None
