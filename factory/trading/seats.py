"""Give out the paper seats, to those that have waited longest."""

from sqlalchemy import func, select

from assay.factory.gate import arenas, trials
from assay.factory.gate.holdout import WAITING_FOR_SEAT
from assay.factory.home import Home
from assay.factory.trading import evidence
from assay.registry.ledger import Stage, Transaction, lifecycle, queries
from assay.registry.ledger.tables import EventRow, SeatRow, StrategyRow

WAITING_FOR_REGISTRATION = "its registration on chain"


def request(home: Home, typed_hash: str) -> str:
    """Put a scored strategy in the queue for a seat, on the operator's word."""
    with home.ledger.write() as db:
        row = queries.find(db, typed_hash)
        if row.stage not in lifecycle.SEATED:
            lifecycle.require(row, "seat")
        trials.take_up(db, row, home.now(db))
        if row.stage == Stage.SCORED and row.waiting_for is None:
            row.waiting_for = WAITING_FOR_SEAT
            lifecycle.note(
                db, row.code_hash, "request", home.now(db), "The operator asked for a seat."
            )
        return row.code_hash


def fill(home: Home) -> None:
    """Register each waiting strategy for which there is room."""
    for code_hash in reserve(home):
        from assay.factory.trading.publishing import publish  # It loads web3.

        publish(home, code_hash)


def reserve(home: Home) -> list[str]:
    """Freeze evidence as far as there is room, and give all that await their registration."""
    with home.ledger.read() as db:
        if not _waiting(db, WAITING_FOR_SEAT) and not _waiting(db, WAITING_FOR_REGISTRATION):
            return []
    with home.ledger.write() as db:
        for row in _admitted(db, home.settings.gate.paper_seats):
            score = queries.latest_score(db, row.code_hash)
            frozen, decisions = evidence.gather(
                home, db, arenas.of_split(home, db, score.split_id), score
            )
            db.add(
                SeatRow(
                    code_hash=row.code_hash,
                    evidence=frozen.to_text(),
                    decisions=decisions.to_bytes(),
                )
            )
            row.waiting_for = WAITING_FOR_REGISTRATION
        return [row.code_hash for row in _waiting(db, WAITING_FOR_REGISTRATION)]


def _admitted(db: Transaction, seats: int) -> list[StrategyRow]:
    """Public pastes hold at most half the seats. Those beyond that keep nobody else waiting."""
    seated = queries.at_stages(db, Stage.PAPER, Stage.READY)
    seated += _waiting(db, WAITING_FOR_REGISTRATION)
    waiting = _waiting(db, WAITING_FOR_SEAT)
    public_room = max(seats // 2 - sum(row.is_public for row in seated), 0)
    passed_over = set([row for row in waiting if row.is_public][public_room:])
    return [row for row in waiting if row not in passed_over][: max(seats - len(seated), 0)]


def _waiting(db: Transaction, what: str) -> list[StrategyRow]:
    query = select(StrategyRow).filter_by(stage=Stage.SCORED, waiting_for=what).join(EventRow)
    return list(db.scalars(query.group_by(StrategyRow.code_hash).order_by(func.max(EventRow.id))))
