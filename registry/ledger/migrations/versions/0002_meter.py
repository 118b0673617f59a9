"""The meter's tables."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "meter_authorizations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("payer", sa.Text(), nullable=False),
        sa.Column("nonce", sa.Text(), nullable=False),
        sa.Column("attempt", sa.BigInteger(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sa.Column("block", sa.BigInteger(), nullable=False),
        sa.Column("wall_time", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_meter_authorizations")),
        sa.UniqueConstraint("payer", "nonce", "attempt", name="uq_meter_authorizations_payer"),
    )
    op.create_table(
        "meter_settlements",
        sa.Column("authorization_id", sa.Integer(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("transaction", sa.Text(), nullable=True),
        _to_authorization("meter_settlements"),
        sa.PrimaryKeyConstraint("authorization_id", name=op.f("pk_meter_settlements")),
    )
    op.create_table(
        "meter_entries",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sa.Column("backtests", sa.BigInteger(), nullable=False),
        sa.Column("model_calls", sa.BigInteger(), nullable=False),
        sa.Column("authorization_id", sa.Integer(), nullable=True),
        _to_authorization("meter_entries"),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_meter_entries")),
        sa.UniqueConstraint("kind", "key", name="uq_meter_entries_kind"),
    )
    op.create_index("ix_meter_entries_account", "meter_entries", ["account", "kind", "amount"])
    op.create_index(
        op.f("ix_meter_entries_authorization_id"), "meter_entries", ["authorization_id"]
    )
    op.create_table(
        "meter_grants",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("wall_time", sa.Double(), nullable=False),
        sa.Column("client", sa.Text(), nullable=True),
        sa.Column("recipient", sa.Text(), nullable=False),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_meter_grants")),
    )


def _to_authorization(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        ["authorization_id"], ["meter_authorizations.id"], name=op.f(f"fk_{table}_authorization_id")
    )
