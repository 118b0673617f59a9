"""The meter's tables. Rows are only ever added. Amounts are millionths of a US dollar."""

from sqlalchemy import ForeignKey, Index, Integer, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from assay.registry.ledger.tables.base import (
    Id,
    Row,
)


class AuthorizationRow(Row):
    """A signed offer to pay, reserved before anything is sent. Hex is in lower case.

    It can be presented again, as the next `attempt`, only if this one has failed.
    """

    __tablename__ = "meter_authorizations"
    __table_args__ = (
        UniqueConstraint("payer", "nonce", "attempt", name="uq_meter_authorizations_payer"),
    )

    id: Mapped[Id]
    payer: Mapped[str]
    nonce: Mapped[str]
    attempt: Mapped[int]
    account: Mapped[str]
    amount: Mapped[int]
    # The chain's head and the wall clock when it was reserved.
    block: Mapped[int]
    wall_time: Mapped[float]


class SettlementRow(Row):
    """What became of an authorization. One that was `paid` has a transaction and a credit."""

    __tablename__ = "meter_settlements"

    authorization_id: Mapped[int] = mapped_column(
        Integer, ForeignKey("meter_authorizations.id"), primary_key=True
    )
    outcome: Mapped[str]
    transaction: Mapped[str | None]


class EntryRow(Row):
    """A credit, hold, release or debit. Its `key` names the cause, which can have only one."""

    __tablename__ = "meter_entries"
    __table_args__ = (
        UniqueConstraint("kind", "key", name="uq_meter_entries_kind"),
        Index("ix_meter_entries_account", "account", "kind", "amount"),
    )

    id: Mapped[Id]
    time: Mapped[int]
    account: Mapped[str]
    kind: Mapped[str]
    key: Mapped[str]
    amount: Mapped[int]
    # What a debit bought.
    backtests: Mapped[int] = mapped_column(default=0)
    model_calls: Mapped[int] = mapped_column(default=0)
    # The authorization that a credit came by, or that allowed a hold.
    authorization_id: Mapped[int | None] = mapped_column(
        Integer, ForeignKey("meter_authorizations.id"), index=True
    )


class GrantRow(Row):
    """A gift of test USDC. `client` is a digest of the address that asked for it."""

    __tablename__ = "meter_grants"

    id: Mapped[Id]
    wall_time: Mapped[float]
    client: Mapped[str | None]
    recipient: Mapped[str]
    amount: Mapped[int]
