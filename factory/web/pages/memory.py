"""All that the pages of one server remember between requests, and the marks that date it."""

import threading
import zlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request
from sqlalchemy import func, select

from assay.factory.web.pages.shelf import Shelf
from assay.registry.ledger import Transaction
from assay.registry.ledger import tables as t
from assay.registry.ledger.lifecycle import SEATED

_MAKING = threading.Lock()


@dataclass(frozen=True)
class Memory:
    """`documents` are weighed in characters, and the others by the piece."""

    floor: Shelf = field(default_factory=lambda: Shelf(64))
    chain: Shelf = field(default_factory=lambda: Shelf(256))
    surroundings: Shelf = field(default_factory=lambda: Shelf(256))
    documents: Shelf = field(default_factory=lambda: Shelf(32 * 2**20))
    # Each is held during work that anyone can ask for, of which there is one at a time.
    hashing: threading.Lock = field(default_factory=threading.Lock)
    varying: threading.Lock = field(default_factory=threading.Lock)
    exporting: threading.Lock = field(default_factory=threading.Lock)


def memory_of(request: Request) -> Memory:
    with _MAKING:
        if not hasattr(request.app.state, "pages"):
            request.app.state.pages = Memory()
    memory: Memory = request.app.state.pages
    return memory


ThisMemory = Annotated[Memory, Depends(memory_of)]


@contextmanager
def alone(lock: threading.Lock, busy: str) -> Iterator[None]:
    if not lock.acquire(timeout=2):
        raise HTTPException(429, f"{busy} Try again in a moment.")
    try:
        yield
    finally:
        lock.release()


def last_event(db: Transaction, *conditions: Any) -> int:
    """Every trial, and every change of stage, appends an event."""
    return db.scalar(select(func.max(t.EventRow.id)).where(*conditions)) or 0


def seats_mark(db: Transaction) -> Hashable:
    """It changes when a seat is taken, changes its stage or decides on a bar."""
    query = select(t.StrategyRow.stage, t.StrategyRow.waiting_for, t.SeatRow.decisions)
    rows = db.execute(query.join(t.SeatRow).where(t.StrategyRow.stage.in_(SEATED)))
    return tuple((stage, waiting, zlib.crc32(decisions)) for stage, waiting, decisions in rows)


def strategy_mark(db: Transaction, row: t.StrategyRow) -> Hashable:
    """It changes with anything that befalls this strategy."""
    own = {"code_hash": row.code_hash}
    decisions = db.scalar(select(t.SeatRow.decisions).filter_by(**own))
    return (
        last_event(db, t.EventRow.code_hash == row.code_hash),
        row.waiting_for,
        decisions and zlib.crc32(decisions),
        db.scalar(select(func.max(t.ReceiptRow.sequence)).filter_by(**own)),
    )
