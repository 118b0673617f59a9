"""All that is dear in a strategy's page, as pieces of HTML that two pages share."""

from dataclasses import dataclass
from typing import Any

from fastapi import HTTPException
from markupsafe import Markup

from assay.factory import records
from assay.factory.home import Home
from assay.factory.reports import subjects
from assay.factory.web.pages import memory, overview, rendering
from assay.factory.web.pages.memory import Memory
from assay.factory.web.pages.shelf import NotReady
from assay.registry import RegistryError
from assay.registry.ledger import Stage, Transaction, queries
from assay.registry.ledger.tables import StrategyRow

# The macros of dossier.html, and the fields of a record that are small enough to keep.
_PARTS = "terms verdict ending forward history analysis source lineage timeline".split()
_KEPT = "code_hash market stage verdict vault labels origin family waiting_for parameters".split()


@dataclass(frozen=True)
class Dossier:
    record: dict[str, Any]
    parts: dict[str, Markup]
    is_registered: bool
    # Its hash and the end of its search span, which a new split moves.
    scored_on: tuple[str, str | None]


def find(db: Transaction, typed: str) -> StrategyRow:
    try:
        return queries.find(db, typed)
    except RegistryError as error:
        cause = str(error).replace("See: assay list", "The floor lists every strategy here.")
        raise HTTPException(404, cause) from None


def get(home: Home, kept: Memory, typed: str) -> Dossier:
    """What befalls this strategy shows at once. Its figures lag behind other trials."""
    with home.ledger.read() as db:
        row = find(db, typed)
        key, mark = (row.code_hash, memory.strategy_mark(db, row)), memory.last_event(db)
    try:
        return kept.documents.get(key, mark, lambda: _make(home, row.code_hash), weigh=_length)
    except NotReady:
        raise HTTPException(503, "Many reports are being made. Reload in a moment.") from None


def _make(home: Home, code_hash: str) -> Dossier:
    record, progress = records.strategy(home, code_hash), None
    subject = None if record["stage"] == Stage.REJECTED else subjects.on_record(home, record)
    if is_registered := bool(record.get("seat", {}).get("registered_at")):
        with home.ledger.read() as db:
            progress = overview.progress(home, db, db.get_one(StrategyRow, code_hash))
    macros = rendering.templates.get_template("dossier.html").make_module(
        {"record": record, "subject": subject, "progress": progress}
    )
    parts = {name: getattr(macros, name)() for name in _PARTS}
    scored_on = code_hash, record["judgement"] and record["judgement"]["search"]["end"]
    return Dossier({name: record[name] for name in _KEPT}, parts, is_registered, scored_on)


def _length(made: Dossier) -> int:
    return sum(map(len, made.parts.values()))
