"""The floor's list of strategies. The ledger sorts, filters and pages it, along its indexes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import false, func, select

from assay.factory.web.pages import paging, words
from assay.factory.web.pages.paging import Page
from assay.registry.ledger import Transaction
from assay.registry.ledger.tables import StrategyRow

ROWS = 15
_SHARPE, _ENTRY = StrategyRow.sharpe, StrategyRow.entry
_ORDERS: dict[str, Any] = {
    "newest": _ENTRY.desc(),
    "oldest": _ENTRY.asc(),
    "best": _SHARPE.desc().nulls_last(),
    "worst": _SHARPE.asc().nulls_last(),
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
    conditions = [StrategyRow.stage == asked.stage] if asked.stage else []
    conditions += [StrategyRow.market == asked.market] if asked.market else []
    conditions += _starting_with(asked.hash)
    total = db.scalar(select(func.count()).select_from(StrategyRow).where(*conditions)) or 0
    page = paging.page(typed_page, ROWS, total)
    query = select(*(getattr(StrategyRow, name) for name in _SHOWN)).where(*conditions)
    query = query.order_by(_ORDERS[asked.sort or "newest"]).offset(page.start).limit(ROWS)
    return page, list(db.execute(query))


def _starting_with(typed: str) -> list[Any]:
    if not (digits := typed.lower().removeprefix("0x")):
        return []
    if not re.fullmatch("[0-9a-f]+", digits):
        return [false()]
    return [StrategyRow.code_hash.between(f"0x{digits}", f"0x{digits:f<64}")]
