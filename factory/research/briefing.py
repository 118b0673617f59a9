"""Gather from the ledger what a model is told about the search so far."""

from collections.abc import Sequence

from sqlalchemy import select

from assay.factory.gate.arenas import Arena
from assay.factory.gate.trials import DUPLICATE
from assay.factory.search.candidates import PASTE
from assay.factory.search.population import Member
from assay.factory.search.prompts import Briefing
from assay.registry.ledger import Transaction
from assay.registry.ledger.tables import EventRow, StrategyRow
from assay.sandbox import Problem

_TOLD, _LOOKED_AT = 5, 200


def gather(db: Transaction, arena: Arena, parents: Sequence[Member]) -> Briefing:
    """A paste's problems are left out: they can hold a stranger's words."""
    latest = select(StrategyRow, EventRow).join(EventRow).order_by(EventRow.id.desc())
    latest = latest.where(StrategyRow.market == arena.market.name)
    rejected = latest.where(EventRow.name == "reject", StrategyRow.origin != PASTE)
    by_code: dict[str, Problem] = {}
    for row in db.scalars(rejected.limit(_LOOKED_AT)):
        for problem in (row.problems or [])[:1]:
            by_code.setdefault(problem["code"], Problem(**problem))
    by_code.pop(DUPLICATE, None)
    demoted = db.execute(latest.where(EventRow.name == "demote").limit(_TOLD))
    demotions = [(row.family or PASTE, event.figures["rule"]) for row, event in demoted]
    span = arena.search
    return Briefing(
        span.bars.bar_seconds, span.costs, parents, [*by_code.values()][:_TOLD], demotions
    )
