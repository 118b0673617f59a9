"""A vault's policy, what is left of its budgets, and its receipts."""

import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from sqlalchemy import func, select

from assay.factory.home import Home
from assay.factory.web.pages import paging
from assay.factory.web.pages.memory import Memory
from assay.factory.web.pages.shelf import NotReady
from assay.registry import RegistryError
from assay.registry.ledger.tables import EventRow, ReceiptRow, VaultRow

if TYPE_CHECKING:
    from assay.registry.chain.vault import State

RECEIPTS = 15
_PATIENCE_SECONDS = 3.0


def shown(home: Home, kept: Memory, code_hash: str, typed_page: str) -> dict[str, Any] | None:
    """None without a vault. Its `state` is None while the chain does not answer."""
    own = ReceiptRow.code_hash == code_hash
    terms = select(EventRow.figures).filter_by(code_hash=code_hash, name="term")
    with home.ledger.read() as db:
        if (vault := db.get(VaultRow, code_hash)) is None:
            return None
        page = paging.page(typed_page, RECEIPTS, db.scalar(select(func.count()).where(own)) or 0)
        query = select(ReceiptRow).where(own).order_by(ReceiptRow.sequence.desc())
        receipts = list(db.scalars(query.offset(page.start).limit(RECEIPTS)))
        term = db.scalar(terms.order_by(EventRow.id.desc()).limit(1))
    state = None
    with suppress(NotReady, RegistryError):
        state = kept.chain.get(
            ("vault", code_hash, vault.term),
            (page.total, int(time.monotonic() / 5)),
            lambda: _state(home, code_hash),
            patience=_PATIENCE_SECONDS,
        )
    return {"vault": vault, "term": term, "state": state, "page": page, "receipts": receipts}


def _state(home: Home, code_hash: str) -> "State":
    from assay.registry.chain import vault  # It loads web3.

    return vault.state(home.chain.contract(f"vault:{code_hash}"))
