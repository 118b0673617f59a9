"""The floor's list of strategies. The ledger sorts, filters and pages it, along its indexes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import FromClause, false, func, select

from assay.factory.web.pages import paging, words
from assay.factory.web.pages.paging import Page
from assay.registry.ledger import Transaction
from assay.registry.ledger.tables import StrategyRow

ROWS = 15
# The column, and whether it falls.
_ORDERS = {
    "newest": ("entry", True),
    "oldest": ("entry", False),
    "best": ("sharpe", True),
    "worst": ("sharpe", False),
}
_SHOWN = ("code_hash", "entry", "market", "origin", "family", "stage", "verdict", "sharpe")


@dataclass(frozen=True)
class Wanted:
    """Empty means any. `hash` is the start of one."""

    stage: str
    market: str
    hash: str
    sort: str


def wanted(query: Mapping[str, str], markets: Collection[str]) -> Wanted:
    """A value that the form does not offer is left out."""

    def among(name: str, known: Collection[str]) -> str:
        return query[name] if query.get(name) in known else ""

    start = query.get("hash", "").strip()[:80]
    return Wanted(
        among("stage", words.STAGES), among("market", markets), start, among("sort", _ORDERS)
    )


def strategies(db: Transaction, asked: Wanted, typed_page: str) -> tuple[Page, list[Any]]:
    among = _starting_with(asked.hash)
    conditions = [among.c.stage == asked.stage] if asked.stage else []
    conditions += [among.c.market == asked.market] if asked.market else []
    total = db.scalar(select(func.count()).select_from(among).where(*conditions)) or 0
    page, (name, falls) = paging.page(typed_page, ROWS, total), _ORDERS[asked.sort or "newest"]
    order = among.c[name].desc() if falls else among.c[name].asc()
    query = select(among).where(*conditions)
    query = query.order_by(order.nulls_last() if name == "sharpe" else order)
    return page, list(db.execute(query.offset(page.start).limit(ROWS)))


def _starting_with(typed: str) -> FromClause:
    """A hash narrows most, so it goes first, whatever index would suit the other filters."""
    query = select(*(getattr(StrategyRow, name) for name in _SHOWN))
    if not (digits := typed.lower().removeprefix("0x")):
        return query.subquery()
    starts_so = StrategyRow.code_hash.between(f"0x{digits}", f"0x{digits:f<64}")
    is_hex = re.fullmatch("[0-9a-f]+", digits)
    return query.where(starts_so if is_hex else false()).cte().prefix_with("MATERIALIZED")
