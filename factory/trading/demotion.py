"""Demote a strategy for good, publish its post-mortem and wind its vault down."""

from dataclasses import asdict

from assay.factory.home import Home
from assay.factory.markets import store
from assay.factory.refusal import Refusal
from assay.factory.trading import gaps, paper, post_mortem
from assay.factory.trading.evidence import Evidence
from assay.factory.trading.post_mortem import Cause
from assay.registry.ledger import lifecycle, queries
from assay.registry.ledger.tables import SeatRow, StrategyRow
from assay.sandbox import Decisions
from assay.sandbox.problems import printable


def operator_cause(reason: str) -> Cause:
    words = printable(" ".join(reason.split()))
    if not 0 < len(words.encode()) <= post_mortem.REASON_BYTES:
        raise Refusal(
            "bad_reason",
            f"The reason goes on chain with the post-mortem. Give one of 1 to "
            f"{post_mortem.REASON_BYTES:,} bytes; this has {len(words.encode()):,}.",
        )
    return Cause("operator", f"The operator's reason: {words}")


def demote(home: Home, typed_hash: str, cause: Cause, decisions: Decisions | None = None) -> str:
    """In the ledger alone. The paper record ends with `decisions`, or where the trader left it."""
    with home.ledger.write() as db:
        row, now = queries.find(db, typed_hash), home.now(db)
        lifecycle.require(row, "demote")
        seat = db.get_one(SeatRow, row.code_hash)
        if decisions is not None:
            seat.decisions = decisions.to_bytes()
        evidence, record = Evidence.from_text(seat.evidence), paper.on_record(home, db, seat)
        labels = evidence.labels + queries.vault_labels(db, row.code_hash)
        apart = gaps.against_paper(db, evidence, record.account)
        seat.post_mortem = post_mortem.write(
            evidence, record, cause, apart, time=now, labels=labels
        )
        figures = {"rule": cause.rule, **cause.figures, **asdict(paper.standing(record))}
        lifecycle.advance(db, row, "demote", now, cause.sentence, **figures)
    return row.code_hash


def wind_down(home: Home, code_hash: str) -> bool:
    """Publish the post-mortem and sell out. False if a sale must wait for a fresh price."""
    from assay.factory.trading import books, publishing, wallet  # They load web3.

    publishing.publish(home, code_hash)
    with home.ledger.read() as db:
        name = db.get_one(StrategyRow, code_hash).market
        if not home.chain.is_deployed(f"vault:{code_hash}"):
            return True
        market = store.load(db, name, closed_by=home.now(db))
    if books.catch_up(home, code_hash, market) is None:
        return True
    return wallet.Wallet(home, code_hash, market).sell_out(market.bars)
