"""A seat's paper record, and its vault."""

from dataclasses import asdict

from sqlalchemy import select

from assay.factory.home import Home
from assay.factory.records.record import Record
from assay.factory.scoring import forecast
from assay.factory.trading import gaps, paper
from assay.factory.trading.evidence import Evidence
from assay.registry.ledger import Transaction
from assay.registry.ledger import tables as t
from assay.sandbox import Account
from assay.sandbox import code_hash as keccak_of
from assay.sandbox.bars import iso


def seat_fields(home: Home, db: Transaction, seat: t.SeatRow) -> Record:
    evidence = Evidence.from_text(seat.evidence)
    record, limits = paper.on_record(home, db, seat), evidence.thresholds
    now, traded = asdict(paper.standing(record)), record.account.bars
    forward = {name: now.pop(name) for name in ("bars", "fills", "equity", "e_value")}
    short = gaps.against_history(evidence, record.account)
    apart = gaps.against_paper(db, evidence, record.account)
    return {
        "forward": forward,
        "paper_against_history": short and asdict(short),
        "vault_against_paper": apart and asdict(apart),
        "forecast": _forecast(evidence.forecast, record.account),
        "warnings": _warnings(evidence),
        "seat": {
            "forward_only": evidence.forward_only,
            "registered_at": None if seat.registered_at is None else iso(seat.registered_at),
            "last_bar": iso(traded.time[-1]) if len(traded) else None,
            **now,
            "needs": {
                "e_value": limits.ready_e_value,
                "fills": limits.ready_fills,
                "active_weeks": limits.ready_weeks,
            },
            "evidence_hash": keccak_of(seat.evidence),
            "evidence": seat.evidence,
        },
    }


def vault_fields(db: Transaction, vault: t.VaultRow) -> Record:
    query = (
        select(t.ReceiptRow).filter_by(code_hash=vault.code_hash).order_by(t.ReceiptRow.sequence)
    )
    signed = ("bars_digest", "target", "kind", "transaction", "previous", "digest", "signature")
    receipts = [
        {
            "bar": iso(one.bar_time),
            **{name: getattr(one, name) for name in signed},
            "detail": one.detail,
        }
        for one in db.scalars(query)
    ]
    wallet = {"allocation": vault.allocation, "term": vault.term, "policy": vault.policy}
    return {"wallet": wallet, "receipts": receipts}


def _forecast(predicted: forecast.Forecast | None, forward: Account) -> Record | None:
    if predicted is None:
        return None
    scored, (low, high) = forecast.score(predicted, forward), predicted.interval
    shown = {"weeks": predicted.weeks, "low": low, "median": predicted.median, "high": high}
    return shown | {"score": scored and asdict(scored)}


def _warnings(evidence: Evidence) -> list[str]:
    days, limits = evidence.judgement.days_to_enough_fills, evidence.thresholds
    if days is not None and days <= limits.unproven_days:
        return []
    pace = "never" if days is None else f"only after {days / 365:,.1f} years"
    return [
        f"At its pace on history it would reach {limits.ready_fills} fills {pace}. A seat that is "
        f"unproven after {limits.unproven_days / 365:g} years is demoted, so expect no wallet."
    ]
