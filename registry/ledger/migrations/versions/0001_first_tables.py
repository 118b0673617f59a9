"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# PostgreSQL then sorts text by its bytes, as SQLite does, whatever the database's locale.
TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "clock",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("replay_time", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_clock")),
    )
    op.create_table(
        "contracts",
        sa.Column("label", TEXT, nullable=False),
        sa.Column("chain_id", sa.BigInteger(), nullable=False),
        sa.Column("address", TEXT, nullable=False),
        sa.Column("abi", TEXT, nullable=False),
        sa.Column("code_digest", TEXT, nullable=False),
        sa.PrimaryKeyConstraint("label", name=op.f("pk_contracts")),
    )
    op.create_table(
        "markets",
        sa.Column("name", TEXT, nullable=False),
        sa.Column("bar_seconds", sa.BigInteger(), nullable=False),
        sa.Column("fee_bps", sa.Double(), nullable=False),
        sa.Column("slippage_bps", sa.Double(), nullable=False),
        sa.Column("gas", sa.Double(), nullable=False),
        sa.Column("simulation", TEXT, nullable=True),
        sa.Column("feed", TEXT, nullable=True),
        sa.Column("hold", TEXT, nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_markets")),
    )
    op.create_table(
        "bar_blocks",
        sa.Column("market", TEXT, nullable=False),
        sa.Column("first_time", sa.BigInteger(), nullable=False),
        sa.Column("bars", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["market"], ["markets.name"], name=op.f("fk_bar_blocks_market")),
        sa.PrimaryKeyConstraint("market", "first_time", name=op.f("pk_bar_blocks")),
    )
    op.create_table(
        "splits",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("market", TEXT, nullable=False),
        sa.Column("search_start", sa.BigInteger(), nullable=False),
        sa.Column("search_end", sa.BigInteger(), nullable=False),
        sa.Column("sealed_start", sa.BigInteger(), nullable=False),
        sa.Column("sealed_end", sa.BigInteger(), nullable=False),
        sa.Column("first_bar_time", sa.BigInteger(), nullable=False),
        sa.Column("bar_count", sa.BigInteger(), nullable=False),
        sa.Column("bars_digest", TEXT, nullable=False),
        sa.ForeignKeyConstraint(["market"], ["markets.name"], name=op.f("fk_splits_market")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_splits")),
    )
    op.create_index(op.f("ix_splits_market"), "splits", ["market"])
    op.create_table(
        "strategies",
        sa.Column("code_hash", TEXT, nullable=False),
        sa.Column("entry", sa.BigInteger(), nullable=False),
        sa.Column("sharpe", sa.Double(), nullable=True),
        sa.Column("is_public", sa.Boolean(), nullable=False),
        sa.Column("market", TEXT, nullable=False),
        sa.Column("source", TEXT, nullable=False),
        sa.Column("origin", TEXT, nullable=False),
        sa.Column("family", TEXT, nullable=True),
        sa.Column("structure", TEXT, nullable=True),
        sa.Column("numbers", TEXT, nullable=True),
        sa.Column("parameters", TEXT, nullable=True),
        sa.Column("ranges", TEXT, nullable=True),
        sa.Column("stage", TEXT, nullable=False),
        sa.Column("verdict", TEXT, nullable=True),
        sa.Column("waiting_for", TEXT, nullable=True),
        sa.Column("problems", TEXT, nullable=True),
        sa.ForeignKeyConstraint(["market"], ["markets.name"], name=op.f("fk_strategies_market")),
        sa.PrimaryKeyConstraint("code_hash", name=op.f("pk_strategies")),
    )
    op.create_index(op.f("ix_strategies_entry"), "strategies", ["entry"])
    op.create_index(op.f("ix_strategies_sharpe"), "strategies", ["sharpe"])
    op.create_index("ix_strategies_by_stage", "strategies", ["stage", "entry"])
    op.create_index("ix_strategies_by_market", "strategies", ["market", "entry"])
    op.create_index("ix_strategies_by_both", "strategies", ["market", "stage", "entry"])
    op.create_index("ix_strategies_best_by_stage", "strategies", ["stage", "sharpe"])
    op.create_index("ix_strategies_best_by_market", "strategies", ["market", "sharpe"])
    op.create_index("ix_strategies_best_by_both", "strategies", ["market", "stage", "sharpe"])
    op.create_index("ix_strategies_waiting", "strategies", ["waiting_for", "stage"])
    op.create_index("ix_strategies_alike", "strategies", ["structure", "market"])
    op.create_table(
        "trials",
        sa.Column("market", TEXT, nullable=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("sharpe", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["market"], ["markets.name"], name=op.f("fk_trials_market")),
        sa.PrimaryKeyConstraint("market", "key", name=op.f("pk_trials")),
    )
    op.create_index("ix_trials_by_sharpe", "trials", ["market", "sharpe"])
    op.create_table(
        "champions",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("market", TEXT, nullable=False),
        sa.Column("code_hash", TEXT, nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["code_hash"], ["strategies.code_hash"], name=op.f("fk_champions_code_hash")
        ),
        sa.ForeignKeyConstraint(["market"], ["markets.name"], name=op.f("fk_champions_market")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_champions")),
    )
    op.create_index(op.f("ix_champions_market"), "champions", ["market"])
    op.create_table(
        "events",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("code_hash", TEXT, nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("name", TEXT, nullable=False),
        sa.Column("stage", TEXT, nullable=True),
        sa.Column("reason", TEXT, nullable=False),
        sa.Column("figures", TEXT, nullable=False),
        sa.ForeignKeyConstraint(
            ["code_hash"], ["strategies.code_hash"], name=op.f("fk_events_code_hash")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_events")),
    )
    op.create_index(op.f("ix_events_code_hash"), "events", ["code_hash"])
    op.create_index(op.f("ix_events_name"), "events", ["name"])
    op.create_table(
        "generations",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("market", TEXT, nullable=False),
        sa.Column("split_id", sa.Integer(), nullable=False),
        sa.Column("fingerprint", TEXT, nullable=False),
        sa.Column("settings", TEXT, nullable=False),
        sa.Column("evidence", TEXT, nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("report", TEXT, nullable=True),
        sa.ForeignKeyConstraint(["market"], ["markets.name"], name=op.f("fk_generations_market")),
        sa.ForeignKeyConstraint(["split_id"], ["splits.id"], name=op.f("fk_generations_split_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_generations")),
    )
    op.create_index(op.f("ix_generations_market"), "generations", ["market"])
    op.create_table(
        "intents",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("key", TEXT, nullable=False),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("sender", TEXT, nullable=False),
        sa.Column("recipient", TEXT, nullable=True),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.Column("code_hash", TEXT, nullable=True),
        sa.Column("purpose", TEXT, nullable=True),
        sa.Column("offer", TEXT, nullable=True),
        sa.Column("nonce", sa.BigInteger(), nullable=True),
        sa.Column("raw", sa.LargeBinary(), nullable=True),
        sa.Column("signed_at", sa.Double(), nullable=True),
        sa.Column("candidates", TEXT, nullable=False),
        sa.Column("transaction", TEXT, nullable=True),
        sa.Column("block", sa.BigInteger(), nullable=True),
        sa.Column("created", TEXT, nullable=True),
        sa.Column("refusal", TEXT, nullable=True),
        sa.ForeignKeyConstraint(
            ["code_hash"], ["strategies.code_hash"], name=op.f("fk_intents_code_hash")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_intents")),
    )
    op.create_index(op.f("ix_intents_code_hash"), "intents", ["code_hash"])
    op.create_index(op.f("ix_intents_key"), "intents", ["key"])
    op.create_index(op.f("ix_intents_sender"), "intents", ["sender"])
    op.create_index(op.f("ix_intents_status"), "intents", ["status"])
    op.create_table(
        "model_calls",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("market", TEXT, nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("model", TEXT, nullable=False),
        sa.Column("purpose", TEXT, nullable=False),
        sa.Column("prompt", TEXT, nullable=False),
        sa.Column("outcome", TEXT, nullable=False),
        sa.Column("reply", TEXT, nullable=True),
        sa.Column("input_tokens", sa.BigInteger(), nullable=True),
        sa.Column("output_tokens", sa.BigInteger(), nullable=True),
        sa.Column("cost_usd", sa.Double(), nullable=True),
        sa.Column("code_hash", TEXT, nullable=True),
        sa.ForeignKeyConstraint(
            ["code_hash"], ["strategies.code_hash"], name=op.f("fk_model_calls_code_hash")
        ),
        sa.ForeignKeyConstraint(["market"], ["markets.name"], name=op.f("fk_model_calls_market")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_model_calls")),
    )
    op.create_index(op.f("ix_model_calls_code_hash"), "model_calls", ["code_hash"])
    op.create_index(op.f("ix_model_calls_market"), "model_calls", ["market"])
    op.create_table(
        "openings",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("split_id", sa.Integer(), nullable=False),
        sa.Column("code_hash", TEXT, nullable=False),
        sa.Column("pool", TEXT, nullable=False),
        sa.Column("alpha", sa.Double(), nullable=False),
        sa.Column("verdict", TEXT, nullable=False),
        sa.Column("figures", TEXT, nullable=True),
        sa.Column("decisions", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(
            ["code_hash"], ["strategies.code_hash"], name=op.f("fk_openings_code_hash")
        ),
        sa.ForeignKeyConstraint(["split_id"], ["splits.id"], name=op.f("fk_openings_split_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_openings")),
    )
    op.create_index(op.f("ix_openings_split_id"), "openings", ["split_id"])
    op.create_table(
        "scores",
        sa.Column("code_hash", TEXT, nullable=False),
        sa.Column("split_id", sa.Integer(), nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("sketch", sa.BigInteger(), nullable=False),
        sa.Column("profile", TEXT, nullable=True),
        sa.Column("versions", TEXT, nullable=False),
        sa.Column("thresholds", TEXT, nullable=False),
        sa.Column("judgement", TEXT, nullable=False),
        sa.Column("decisions", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["code_hash"], ["strategies.code_hash"], name=op.f("fk_scores_code_hash")
        ),
        sa.ForeignKeyConstraint(["split_id"], ["splits.id"], name=op.f("fk_scores_split_id")),
        sa.PrimaryKeyConstraint("code_hash", "split_id", name=op.f("pk_scores")),
    )
    op.create_index("ix_scores_in_order", "scores", ["split_id", "sequence", "sketch"])
    op.create_table(
        "seats",
        sa.Column("code_hash", TEXT, nullable=False),
        sa.Column("evidence", TEXT, nullable=False),
        sa.Column("forward_evidence", TEXT, nullable=True),
        sa.Column("registered_at", sa.BigInteger(), nullable=True),
        sa.Column("decisions", sa.LargeBinary(), nullable=False),
        sa.Column("post_mortem", TEXT, nullable=True),
        sa.ForeignKeyConstraint(
            ["code_hash"], ["strategies.code_hash"], name=op.f("fk_seats_code_hash")
        ),
        sa.PrimaryKeyConstraint("code_hash", name=op.f("pk_seats")),
    )
    op.create_table(
        "vaults",
        sa.Column("code_hash", TEXT, nullable=False),
        sa.Column("address", TEXT, nullable=False),
        sa.Column("trader", TEXT, nullable=False),
        sa.Column("pair", TEXT, nullable=False),
        sa.Column("labels", TEXT, nullable=False),
        sa.Column("allocation", TEXT, nullable=False),
        sa.Column("term", sa.BigInteger(), nullable=False),
        sa.Column("policy", TEXT, nullable=True),
        sa.Column("first_bar_time", sa.BigInteger(), nullable=False),
        sa.Column("scanned_block", sa.BigInteger(), nullable=False),
        sa.Column("asset_decimals", sa.BigInteger(), nullable=False),
        sa.Column("cash_decimals", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["code_hash"], ["strategies.code_hash"], name=op.f("fk_vaults_code_hash")
        ),
        sa.PrimaryKeyConstraint("code_hash", name=op.f("pk_vaults")),
    )
    op.create_table(
        "births",
        sa.Column("code_hash", TEXT, nullable=False),
        sa.Column("generation_id", sa.Integer(), nullable=True),
        sa.Column("operator", TEXT, nullable=False),
        sa.Column("parents", TEXT, nullable=False),
        sa.Column("base", TEXT, nullable=True),
        sa.Column("grafts", TEXT, nullable=False),
        sa.ForeignKeyConstraint(
            ["code_hash"], ["strategies.code_hash"], name=op.f("fk_births_code_hash")
        ),
        sa.ForeignKeyConstraint(
            ["generation_id"], ["generations.id"], name=op.f("fk_births_generation_id")
        ),
        sa.PrimaryKeyConstraint("code_hash", name=op.f("pk_births")),
    )
    op.create_table(
        "receipts",
        sa.Column("code_hash", TEXT, nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("bar_time", sa.BigInteger(), nullable=False),
        sa.Column("bars_digest", TEXT, nullable=False),
        sa.Column("target", sa.Double(), nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("transaction", TEXT, nullable=True),
        sa.Column("previous", TEXT, nullable=True),
        sa.Column("digest", TEXT, nullable=False),
        sa.Column("signature", TEXT, nullable=False),
        sa.Column("intent_id", sa.Integer(), nullable=True),
        sa.Column("reached_target", sa.Boolean(), nullable=False),
        sa.Column("detail", TEXT, nullable=False),
        sa.ForeignKeyConstraint(
            ["code_hash"], ["strategies.code_hash"], name=op.f("fk_receipts_code_hash")
        ),
        sa.ForeignKeyConstraint(["intent_id"], ["intents.id"], name=op.f("fk_receipts_intent_id")),
        sa.PrimaryKeyConstraint("code_hash", "sequence", name=op.f("pk_receipts")),
    )
    op.create_index(op.f("ix_receipts_intent_id"), "receipts", ["intent_id"])
    op.create_table(
        "rounds",
        sa.Column("generation_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("summary", TEXT, nullable=False),
        sa.ForeignKeyConstraint(
            ["generation_id"], ["generations.id"], name=op.f("fk_rounds_generation_id")
        ),
        sa.PrimaryKeyConstraint("generation_id", "number", name=op.f("pk_rounds")),
    )
    op.create_table(
        "notices",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("key", TEXT, nullable=True),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("subject", TEXT, nullable=False),
        sa.Column("body", TEXT, nullable=False),
        sa.Column("is_due", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_notices")),
    )
    op.create_index(op.f("ix_notices_key"), "notices", ["key"])
    op.create_table(
        "submissions",
        sa.Column("number", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("id", TEXT, nullable=False),
        sa.Column("status", TEXT, nullable=False),
        sa.Column("client", TEXT, nullable=True),
        sa.Column("attempts", sa.BigInteger(), nullable=False),
        sa.Column("origin", TEXT, nullable=False),
        sa.Column("market", TEXT, nullable=False),
        sa.Column("code_hash", TEXT, nullable=True),
        sa.Column("problems", TEXT, nullable=True),
        sa.Column("typed", TEXT, nullable=False),
        sa.ForeignKeyConstraint(
            ["code_hash"], ["strategies.code_hash"], name=op.f("fk_submissions_code_hash")
        ),
        sa.ForeignKeyConstraint(["market"], ["markets.name"], name=op.f("fk_submissions_market")),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_submissions")),
    )
    op.create_index(op.f("ix_submissions_code_hash"), "submissions", ["code_hash"])
    op.create_index(op.f("ix_submissions_id"), "submissions", ["id"], unique=True)
    op.create_index("ix_submissions_in_order", "submissions", ["status", "number"])
    op.create_table(
        "meter_authorizations",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("payer", TEXT, nullable=False),
        sa.Column("nonce", TEXT, nullable=False),
        sa.Column("attempt", sa.BigInteger(), nullable=False),
        sa.Column("account", TEXT, nullable=False),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sa.Column("block", sa.BigInteger(), nullable=False),
        sa.Column("wall_time", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_meter_authorizations")),
        sa.UniqueConstraint("payer", "nonce", "attempt", name="uq_meter_authorizations_payer"),
    )
    op.create_table(
        "meter_settlements",
        sa.Column("authorization_id", sa.Integer(), nullable=False),
        sa.Column("outcome", TEXT, nullable=False),
        sa.Column("transaction", TEXT, nullable=True),
        _to_authorization("meter_settlements"),
        sa.PrimaryKeyConstraint("authorization_id", name=op.f("pk_meter_settlements")),
    )
    op.create_table(
        "meter_entries",
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("account", TEXT, nullable=False),
        sa.Column("kind", TEXT, nullable=False),
        sa.Column("key", TEXT, nullable=False),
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
        sa.Column("id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("wall_time", sa.Double(), nullable=False),
        sa.Column("client", TEXT, nullable=True),
        sa.Column("recipient", TEXT, nullable=False),
        sa.Column("amount", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_meter_grants")),
    )
    op.execute("INSERT INTO clock (id) VALUES (1)")


def _to_authorization(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        ["authorization_id"], ["meter_authorizations.id"], name=op.f(f"fk_{table}_authorization_id")
    )
