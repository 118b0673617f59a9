"""Where generated sources came from."""

from sqlalchemy.orm import Mapped, mapped_column

from assay.registry.ledger.tables.base import (
    CodeHash,
    GenerationId,
    Id,
    Json,
    MarketName,
    Row,
    SplitId,
)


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
