"""The server's queue."""

from sqlalchemy import Index
from sqlalchemy.orm import Mapped, mapped_column

from assay.registry.ledger.tables.base import CodeHash, Id, Json, MarketName, Row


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
