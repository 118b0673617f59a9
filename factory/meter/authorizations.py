"""The ledger's side of a payment: an authorization is reserved, and then has one outcome.

reserved -> paid        its tokens have arrived, and its account is credited
         -> drawn       the account could pay, so it served only as the payer's signature
         -> failed      no tokens moved, and it may be presented again
"""

from collections.abc import Sequence

from sqlalchemy import select

from assay.factory.meter.books import CREDIT, HOLD
from assay.registry.ledger import Transaction
from assay.registry.ledger.tables import AuthorizationRow, EntryRow, SettlementRow

PAID, DRAWN, FAILED = "paid", "drawn", "failed"


def key(row: AuthorizationRow) -> str:
    """In the outbox, and of its credit."""
    return f"payment:{row.payer}:{row.nonce}"


def next_attempt(db: Transaction, payer: str, nonce: str) -> int | None:
    """None if the authorization has been taken."""
    query = select(SettlementRow.outcome).select_from(AuthorizationRow).outerjoin(SettlementRow)
    same = (AuthorizationRow.payer == payer, AuthorizationRow.nonce == nonce)
    outcomes = db.scalars(query.where(*same)).all()
    return len(outcomes) if all(one == FAILED for one in outcomes) else None


def unfinished(db: Transaction) -> Sequence[AuthorizationRow]:
    query = select(AuthorizationRow).outerjoin(SettlementRow).where(SettlementRow.outcome.is_(None))
    return db.scalars(query.order_by(AuthorizationRow.id)).all()


def unspent(db: Transaction, payer: str, since: float = 0.0) -> Sequence[int]:
    """Those that were accepted for a submission which is not stored yet, the latest first."""
    held = select(EntryRow).filter_by(authorization_id=AuthorizationRow.id, kind=HOLD).exists()
    query = select(AuthorizationRow.id).filter_by(payer=payer, account=payer).join(SettlementRow)
    query = query.where(SettlementRow.outcome != FAILED, AuthorizationRow.wall_time >= since, ~held)
    return db.scalars(query.order_by(AuthorizationRow.id.desc())).all()


def draw(db: Transaction, row: AuthorizationRow) -> None:
    db.add(SettlementRow(authorization_id=row.id, outcome=DRAWN))


def conclude(db: Transaction, row: AuthorizationRow, transaction: str | None, now: int) -> None:
    """With the transaction that moved its tokens, or None if none did."""
    outcome = PAID if transaction else FAILED
    db.add(SettlementRow(authorization_id=row.id, outcome=outcome, transaction=transaction))
    if transaction:
        credit = {"account": row.account, "amount": row.amount, "authorization_id": row.id}
        db.add(EntryRow(time=now, kind=CREDIT, key=key(row), **credit))
