"""What the ledger holds, as the plain values that commands and pages show."""

from dataclasses import asdict
from typing import Any

from sqlalchemy import func, select

from assay.factory import unsealed, verdict_text
from assay.factory.gate import trials
from assay.factory.gate.judgement import Judgement
from assay.factory.home import Home
from assay.factory.markets import store
from assay.factory.research import report
from assay.factory.scoring import deflation, forecast, stress
from assay.factory.trading import champion, gaps, paper
from assay.factory.trading.evidence import Evidence
from assay.registry.ledger import Stage, Transaction, queries
from assay.registry.ledger import tables as t
from assay.sandbox import Account
from assay.sandbox import code_hash as keccak_of
from assay.sandbox.bars import interval_name, iso

Record = dict[str, Any]


def strategies(home: Home, *stages: str) -> list[Record]:
    """In the order in which they entered."""
    query = _summaries().order_by(t.StrategyRow.entry)
    with home.ledger.read() as db:
        rows = db.execute(query.where(t.StrategyRow.stage.in_(stages or list(Stage))))
        return [_summary(home, db, *row) for row in rows.all()]


def page(home: Home, stage: str | None, market: str | None, offset: int, limit: int) -> Record:
    """A part of `strategies`, and how many there are in all."""
    wanted = [t.StrategyRow.stage == stage] if stage else []
    wanted += [t.StrategyRow.market == market] if market else []
    hashes = select(t.StrategyRow.code_hash).where(*wanted).order_by(t.StrategyRow.entry)
    query = _summaries().where(t.StrategyRow.code_hash.in_(hashes.offset(offset).limit(limit)))
    with home.ledger.read() as db:
        rows = db.execute(query.order_by(t.StrategyRow.entry)).all()
        return {
            "items": [_summary(home, db, *row) for row in rows],
            "total": db.scalar(select(func.count()).select_from(t.StrategyRow).where(*wanted)),
            "offset": offset,
            "limit": limit,
        }


def summary(home: Home, code_hash: str) -> Record:
    with home.ledger.read() as db:
        query = _summaries().where(t.StrategyRow.code_hash == code_hash)
        return _summary(home, db, *db.execute(query).one())


def strategy(home: Home, typed_hash: str) -> Record:
    with home.ledger.read() as db:
        code_hash = queries.find(db, typed_hash).code_hash
        row, *rest = db.execute(_summaries().where(t.StrategyRow.code_hash == code_hash)).one()
        events = select(t.EventRow).filter_by(code_hash=code_hash).order_by(t.EventRow.id)
        record = _summary(home, db, row, *rest) | {
            "source": row.source,
            "parameters": row.parameters,
            "problems": row.problems or [],
            "judgement": None if row.stage == Stage.REJECTED else _judgement(db, code_hash),
            "warnings": [],
            "lineage": list(report.lineage(db, code_hash)),
            "model_calls": _model_calls(db, code_hash),
            "events": [_event(event) for event in db.scalars(events)],
        }
        if (seat := db.get(t.SeatRow, code_hash)) is not None:
            record |= _seat(home, db, seat)
        if (vault := db.get(t.VaultRow, code_hash)) is not None:
            record |= _vault(db, vault)
        if row.stage != Stage.REJECTED:
            record |= _weighed(home, db, row) | {
                "in_words": asdict(verdict_text.of_strategy(record))
            }
        return record


def markets(home: Home) -> list[Record]:
    with home.ledger.read() as db:
        return [_market(home, db, name) for name in store.names(db)]


def market(home: Home, name: str) -> Record:
    with home.ledger.read() as db:
        return _market(home, db, name)


def status(home: Home) -> Record:
    with home.ledger.read() as db:
        by_stage = select(t.StrategyRow.stage, func.count()).group_by(t.StrategyRow.stage)
        counts = dict(db.execute(by_stage).all())
        seats, tried = (
            db.scalar(select(func.count()).select_from(table)) or 0
            for table in (t.SeatRow, t.TrialRow)
        )
        of_vaults = {label for labels in db.scalars(select(t.VaultRow.labels)) for label in labels}
        known = [_market(home, db, name) for name in store.names(db)]
        registry = db.get(t.ContractRow, t.REGISTRY)
        simulated = any(market["simulated"] for market in known)
        scored = forecast.pooled(
            forecast.score(seat.evidence.forecast, seat.record.account)
            for market in known
            for seat in champion.seats(home, db, market["market"])
        )
        return {
            "home": str(home.folder.resolve()),
            "clock": "replay" if home.is_replay else "live",
            "now": iso(home.now(db)),
            "labels": home.labels(simulated=simulated) + sorted(of_vaults),
            "markets": known,
            "trials": tried,
            "stages": {stage.value: counts.get(stage, 0) for stage in Stage},
            "seats_ever": seats,
            "false_wallets_bound": seats / home.settings.gate.ready_e_value,
            "forecasts": scored and asdict(scored),
            "chain_id": registry and registry.chain_id,
            "registry": registry and registry.address,
        }


def events_after(home: Home, last_id: int) -> list[Record]:
    """Without those of mere trials, which a search makes by the thousand."""
    query = select(t.EventRow).where(t.EventRow.id > last_id).order_by(t.EventRow.id)
    query = query.where(t.EventRow.name.not_in(("score", "reject")))
    with home.ledger.read() as db:
        return [
            {"id": one.id, "code_hash": one.code_hash, **_event(one)} for one in db.scalars(query)
        ]


def last_event_id(home: Home) -> int:
    with home.ledger.read() as db:
        return db.scalar(select(func.max(t.EventRow.id))) or 0


def _summaries() -> Any:
    extra = (t.MarketRow.simulation, t.VaultRow.address, t.VaultRow.labels, t.SeatRow.post_mortem)
    query = select(t.StrategyRow, *extra).select_from(t.StrategyRow).join(t.MarketRow)
    return query.outerjoin(t.VaultRow).outerjoin(t.SeatRow)


def _summary(
    home: Home,
    db: Transaction,
    row: t.StrategyRow,
    simulation: object,
    vault: str | None,
    vault_labels: list[str] | None,
    post_mortem: str | None,
) -> Record:
    return {
        "code_hash": row.code_hash,
        "market": row.market,
        "stage": row.stage,
        "verdict": row.verdict,
        "vault": vault,
        "post_mortem": post_mortem,
        "labels": home.labels(simulated=simulation is not None)
        + (vault_labels or [])
        + champion.labels(home, db, row),
        "origin": row.origin,
        "public": row.is_public,
        "family": row.family,
        "waiting_for": row.waiting_for,
    }


def _judgement(db: Transaction, code_hash: str) -> Record:
    return Judgement.from_json(queries.latest_score(db, code_hash).judgement).to_json()


def _weighed(home: Home, db: Transaction, row: t.StrategyRow) -> Record:
    """Worked out afresh from its decisions on the search span, against today's trials."""
    stored = unsealed.load(home, db, row)
    span, searched = stored.arena.search, stored.accounts[unsealed.SEARCH]
    stressed = stress.chamber(
        stored.decisions, span.bars, span.costs, span.thresholds, start=span.scored_from
    )
    return {
        "stress": [asdict(one) for one in stressed],
        "deflated_sharpe": deflation.of_account(searched, trials.tally(db, row.market)),
    }


def _forecast(predicted: forecast.Forecast | None, forward: Account) -> Record | None:
    if predicted is None:
        return None
    scored, (low, high) = forecast.score(predicted, forward), predicted.interval
    shown = {"weeks": predicted.weeks, "low": low, "median": predicted.median, "high": high}
    return shown | {"score": scored and asdict(scored)}


def _model_calls(db: Transaction, code_hash: str) -> list[Record]:
    calls = select(t.ModelCallRow).filter_by(code_hash=code_hash).order_by(t.ModelCallRow.id)
    return [model_call(one) for one in db.scalars(calls)]


def model_call(row: t.ModelCallRow) -> Record:
    names = ("id", "market", "model", "prompt", "outcome", "reply", "code_hash")
    usage = ("input_tokens", "output_tokens", "cost_usd")
    return {"time": iso(row.time)} | {name: getattr(row, name) for name in (*names, *usage)}


def model_calls(home: Home) -> list[Record]:
    with home.ledger.read() as db:
        return [*map(model_call, db.scalars(select(t.ModelCallRow).order_by(t.ModelCallRow.id)))]


def _event(event: t.EventRow) -> Record:
    shown = {name: getattr(event, name) for name in ("name", "stage", "reason", "figures")}
    return {"time": iso(event.time), **shown}


def _seat(home: Home, db: Transaction, seat: t.SeatRow) -> Record:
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


def _warnings(evidence: Evidence) -> list[str]:
    days, limits = evidence.judgement.days_to_enough_fills, evidence.thresholds
    if days is not None and days <= limits.unproven_days:
        return []
    pace = "never" if days is None else f"only after {days / 365:,.1f} years"
    return [
        f"At its pace on history it would reach {limits.ready_fills} fills {pace}. A seat that is "
        f"unproven after {limits.unproven_days / 365:g} years is demoted, so expect no wallet."
    ]


def _vault(db: Transaction, vault: t.VaultRow) -> Record:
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


def _market(home: Home, db: Transaction, name: str) -> Record:
    market = store.load(db, name, closed_by=home.now(db))
    bars = market.bars
    return {
        "market": name,
        "interval": interval_name(bars.bar_seconds),
        "bars": len(bars),
        "first": iso(bars.time[0]) if len(bars) else None,
        "last": iso(bars.time[-1]) if len(bars) else None,
        **asdict(market.costs),
        "trials": queries.trial_count(db, name),
        "champion": champion.current(db, name),
        "feed": market.origin and asdict(market.origin),
        "hold": store.held(db, name),
        "simulated": market.simulated,
        "labels": home.labels(simulated=market.simulated),
    }
