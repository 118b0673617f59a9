"""The ledger's tables. Times are seconds since 1970 on the home's clock."""

from typing import Annotated, Any, ClassVar

from sqlalchemy import JSON, BigInteger, Dialect, Double, ForeignKey, Index, Integer, MetaData, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship
from sqlalchemy.types import TypeDecorator

# The label of the StrategyRegistry among the deployed contracts.
REGISTRY = "registry"

Json = dict[str, Any]
Id = Annotated[int, mapped_column(Integer, primary_key=True)]
MarketName = Annotated[str, mapped_column(ForeignKey("markets.name"))]
CodeHash = Annotated[str, mapped_column(ForeignKey("strategies.code_hash"))]
SplitId = Annotated[int, mapped_column(Integer, ForeignKey("splits.id"))]
GenerationId = Annotated[int, mapped_column(Integer, ForeignKey("generations.id"))]


class Amount(TypeDecorator[int]):
    """An integer of any size: 10 tokens of 18 decimals would overflow a database's own."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: int | None, dialect: Dialect) -> str:
        return str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> int | None:
        return None if value is None else int(value)


class Row(DeclarativeBase):
    # Named constraints can be altered by a later migration.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        int: BigInteger,
        float: Double,
        str: Text,
        Json: JSON(none_as_null=True),
        list[Json]: JSON(none_as_null=True),
        list[str]: JSON(none_as_null=True),
        list[float]: JSON(none_as_null=True),
    }


class ClockRow(Row):
    """The only row. A live home, which reads the wall clock, has no `replay_time`."""

    __tablename__ = "clock"

    id: Mapped[Id]
    replay_time: Mapped[int | None]


class MarketRow(Row):
    __tablename__ = "markets"

    name: Mapped[str] = mapped_column(primary_key=True)
    bar_seconds: Mapped[int]
    fee_bps: Mapped[float]
    slippage_bps: Mapped[float]
    gas: Mapped[float]
    # How the prices were generated, or null for real ones.
    simulation: Mapped[Json | None]
    # Where new bars come from, and why its vaults may not trade just now.
    feed: Mapped[Json | None]
    hold: Mapped[str | None]


class BarBlockRow(Row):
    """A run of a market's bars, packed."""

    __tablename__ = "bar_blocks"

    market: Mapped[MarketName] = mapped_column(primary_key=True)
    first_time: Mapped[int] = mapped_column(primary_key=True)
    bars: Mapped[bytes]


class SplitRow(Row):
    """Never changed. A market's latest split is in force, and the earlier ones are retired."""

    __tablename__ = "splits"

    id: Mapped[Id]
    market: Mapped[MarketName] = mapped_column(index=True)
    search_start: Mapped[int]
    search_end: Mapped[int]
    sealed_start: Mapped[int]
    sealed_end: Mapped[int]
    first_bar_time: Mapped[int]
    bar_count: Mapped[int]
    bars_digest: Mapped[str]


class StrategyRow(Row):
    """`entry` counts up in the order of entry. `sharpe` is of the latest score's search span."""

    __tablename__ = "strategies"
    __table_args__ = (
        Index("ix_strategies_by_stage", "stage", "entry"),
        Index("ix_strategies_by_market", "market", "entry"),
        Index("ix_strategies_by_both", "market", "stage", "entry"),
        Index("ix_strategies_best_by_stage", "stage", "sharpe"),
        Index("ix_strategies_best_by_market", "market", "sharpe"),
        Index("ix_strategies_best_by_both", "market", "stage", "sharpe"),
        Index("ix_strategies_waiting", "waiting_for", "stage"),
        Index("ix_strategies_alike", "structure", "market"),
    )

    code_hash: Mapped[str] = mapped_column(primary_key=True)
    entry: Mapped[int] = mapped_column(index=True, default=0)
    sharpe: Mapped[float | None] = mapped_column(index=True)
    # A stranger's paste, which the operator has not taken up.
    is_public: Mapped[bool] = mapped_column(default=False)
    market: Mapped[MarketName]
    source: Mapped[str]
    origin: Mapped[str]
    family: Mapped[str | None]
    structure: Mapped[str | None]
    numbers: Mapped[list[float] | None]
    parameters: Mapped[Json | None]
    ranges: Mapped[Json | None]
    stage: Mapped[str]
    verdict: Mapped[str | None]
    waiting_for: Mapped[str | None]
    problems: Mapped[list[Json] | None]


class EventRow(Row):
    """A transition, or something else that befell a strategy, in which case it has no stage."""

    __tablename__ = "events"

    id: Mapped[Id]
    code_hash: Mapped[CodeHash] = mapped_column(index=True)
    time: Mapped[int]
    name: Mapped[str] = mapped_column(index=True)
    stage: Mapped[str | None]
    reason: Mapped[str]
    figures: Mapped[Json]

    # Has a new strategy written before its first event.
    strategy: Mapped[StrategyRow] = relationship(lazy="raise")


class TrialRow(Row):
    """Anything that was tried on a market, once. A failure has no Sharpe ratio."""

    __tablename__ = "trials"
    __table_args__ = (Index("ix_trials_by_sharpe", "market", "sharpe"),)

    market: Mapped[MarketName] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    sharpe: Mapped[float | None]


class ScoreRow(Row):
    """A run on a split's search span, and the judgement as it was given."""

    __tablename__ = "scores"
    __table_args__ = (Index("ix_scores_in_order", "split_id", "sequence", "sketch"),)

    code_hash: Mapped[CodeHash] = mapped_column(primary_key=True)
    split_id: Mapped[SplitId] = mapped_column(primary_key=True)
    # Its place in the order in which the split's sources were scored.
    sequence: Mapped[int]
    sketch: Mapped[int]
    profile: Mapped[Json | None]
    versions: Mapped[Json]
    judgement: Mapped[Json]
    decisions: Mapped[bytes]


class GenerationRow(Row):
    """One call of the search. It has ended once it has a report."""

    __tablename__ = "generations"

    id: Mapped[Id]
    market: Mapped[MarketName] = mapped_column(index=True)
    split_id: Mapped[SplitId]
    fingerprint: Mapped[str]
    settings: Mapped[Json]
    evidence: Mapped[Json]
    time: Mapped[int]
    report: Mapped[Json | None]


class RoundRow(Row):
    """Stored with its trials, all or none, so that a generation can resume after it."""

    __tablename__ = "rounds"

    generation_id: Mapped[GenerationId] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    summary: Mapped[Json]


class BirthRow(Row):
    """How a generated source was made. One that a model wrote has no generation."""

    __tablename__ = "births"

    code_hash: Mapped[CodeHash] = mapped_column(primary_key=True)
    generation_id: Mapped[GenerationId | None]
    operator: Mapped[str]
    parents: Mapped[list[str]]
    base: Mapped[str | None]
    grafts: Mapped[list[str]]


class ModelCallRow(Row):
    """One request to a language model. It is stored before it is sent."""

    __tablename__ = "model_calls"

    id: Mapped[Id]
    market: Mapped[MarketName] = mapped_column(index=True)
    time: Mapped[int]
    model: Mapped[str]
    # The operator, family and parents of the source that it asks for.
    purpose: Mapped[Json]
    prompt: Mapped[list[Json]]
    outcome: Mapped[str]
    reply: Mapped[str | None]
    input_tokens: Mapped[int | None]
    output_tokens: Mapped[int | None]
    cost_usd: Mapped[float | None]
    code_hash: Mapped[CodeHash | None] = mapped_column(index=True)


class ChampionRow(Row):
    """A market's latest row points to its champion."""

    __tablename__ = "champions"

    id: Mapped[Id]
    market: Mapped[MarketName] = mapped_column(index=True)
    code_hash: Mapped[CodeHash]
    time: Mapped[int]


class OpeningRow(Row):
    """One look at a split's sealed bars. The decisions of a run that failed there are null."""

    __tablename__ = "openings"

    id: Mapped[Id]
    split_id: Mapped[SplitId] = mapped_column(index=True)
    code_hash: Mapped[CodeHash]
    pool: Mapped[str]
    alpha: Mapped[float]
    verdict: Mapped[str]
    figures: Mapped[Json | None]
    decisions: Mapped[bytes | None]


class SeatRow(Row):
    """`evidence` is the exact text whose hash is on chain. `decisions` run from the first bar."""

    __tablename__ = "seats"

    code_hash: Mapped[CodeHash] = mapped_column(primary_key=True)
    evidence: Mapped[str]
    forward_evidence: Mapped[str | None]
    registered_at: Mapped[int | None]
    decisions: Mapped[bytes]
    post_mortem: Mapped[str | None]


class VaultRow(Row):
    """`allocation` is in the cash token's smallest units. `policy` is that of the latest term."""

    __tablename__ = "vaults"

    code_hash: Mapped[CodeHash] = mapped_column(primary_key=True)
    address: Mapped[str]
    trader: Mapped[str]
    # The addresses of its tokens, venue and oracle, and its price's id. They never change.
    pair: Mapped[Json]
    labels: Mapped[list[str]]
    allocation: Mapped[int] = mapped_column(Amount)
    term: Mapped[int]
    policy: Mapped[Json | None]
    first_bar_time: Mapped[int]
    scanned_block: Mapped[int]
    asset_decimals: Mapped[int]
    cash_decimals: Mapped[int]


class NoticeRow(Row):
    """Something for the operator, about a market or a code hash. A `key` is told only once."""

    __tablename__ = "notices"

    id: Mapped[Id]
    key: Mapped[str | None] = mapped_column(index=True)
    kind: Mapped[str]
    subject: Mapped[str]
    body: Mapped[Json]
    # Whether the webhook has yet to accept it.
    is_due: Mapped[bool]


class SubmissionRow(Row):
    """A paste that the server has accepted. `client` is forgotten once it is done."""

    __tablename__ = "submissions"
    __table_args__ = (Index("ix_submissions_in_order", "status", "number"),)

    number: Mapped[Id]
    id: Mapped[str] = mapped_column(index=True, unique=True)
    status: Mapped[str]
    client: Mapped[str | None]
    # How often it has been started.
    attempts: Mapped[int]
    origin: Mapped[str]
    market: Mapped[MarketName]
    # What came of it. The problems have the lines of `typed`.
    code_hash: Mapped[CodeHash | None] = mapped_column(index=True)
    problems: Mapped[list[Json] | None]
    typed: Mapped[str]


class ContractRow(Row):
    """A deployed contract, with the ABI that it had then."""

    __tablename__ = "contracts"

    label: Mapped[str] = mapped_column(primary_key=True)
    chain_id: Mapped[int]
    address: Mapped[str]
    abi: Mapped[list[Json]]
    code_digest: Mapped[str]


class IntentRow(Row):
    """A transaction in the outbox. Attempts at the same thing share a key."""

    __tablename__ = "intents"

    id: Mapped[Id]
    key: Mapped[str] = mapped_column(index=True)
    status: Mapped[str] = mapped_column(index=True)
    sender: Mapped[str] = mapped_column(index=True)
    recipient: Mapped[str | None]
    data: Mapped[bytes]
    # For a vault's trade: whose it is, and what its receipt will say.
    code_hash: Mapped[CodeHash | None] = mapped_column(index=True)
    purpose: Mapped[Json | None]
    # Once signed: its gas, fees and value, the order as last signed, and when it first was.
    offer: Mapped[Json | None]
    nonce: Mapped[int | None]
    raw: Mapped[bytes | None]
    signed_at: Mapped[float | None]
    # Each transaction that it has been signed as, and the one that was mined.
    candidates: Mapped[list[str]]
    transaction: Mapped[str | None]
    block: Mapped[int | None]
    created: Mapped[str | None]
    refusal: Mapped[str | None]


class ReceiptRow(Row):
    """A signed receipt. The columns after `signature` are not signed."""

    __tablename__ = "receipts"

    code_hash: Mapped[CodeHash] = mapped_column(primary_key=True)
    sequence: Mapped[int] = mapped_column(primary_key=True)
    bar_time: Mapped[int]
    bars_digest: Mapped[str]
    target: Mapped[float]
    kind: Mapped[str]
    transaction: Mapped[str | None]
    previous: Mapped[str | None]
    digest: Mapped[str]
    signature: Mapped[str]
    intent_id: Mapped[int | None] = mapped_column(Integer, ForeignKey("intents.id"), index=True)
    reached_target: Mapped[bool]
    # The amounts of the swap, or the name of the refusal.
    detail: Mapped[Json]
