"""Rank the stored runs of a market under every metric, beside the controls. None is run again."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sqlalchemy import func, select

from assay import sandbox
from assay.factory.gate import arenas
from assay.factory.gate.arenas import Arena
from assay.factory.home import Home
from assay.factory.markets import store
from assay.factory.refusal import Refusal
from assay.factory.scoring import figures, metrics
from assay.factory.scoring.fitness import boundary_marks, penalty, risk_adjusted
from assay.factory.scoring.metrics import Rules
from assay.registry.ledger import Transaction
from assay.registry.ledger.tables import ScoreRow, StrategyRow
from assay.sandbox import Decisions
from assay.sandbox.bars import interval_name, iso
from assay.strategies import control_sources

FITNESS = "risk_adjusted"
HURDLES = (0.0, 0.5, 1.0, 2.0, 4.0)
_LEAST_EPOCHS, _MOST_DISPUTED = 2, 3

Record = dict[str, Any]


@dataclass(frozen=True)
class _Entry:
    """`rule` is the same for one source on any market. A control has no code hash."""

    name: str
    code_hash: str | None
    family: str
    rule: tuple[object, ...]
    scores: dict[str, float]
    by_fold: list[float]
    by_hurdle: list[float]


def rank(
    home: Home, markets: Sequence[str], rules: Rules, top: int, progress: Callable[[int, int], None]
) -> Record:
    """Each market's latest scores. Shown are the controls, and the `top` under any metric."""
    with home.ledger.read() as db:
        latest = [_latest(home, db, name) for name in dict.fromkeys(markets or _scored(db))]
        if not latest:
            raise Refusal(
                "no_run", "Nothing has been scored yet. Begin with: assay submit FILE --market NAME"
            )
        counted = select(func.count()).where(
            ScoreRow.split_id.in_([one.split.id for one in latest])
        )
        whole, done = db.scalar(counted) or 1, 0
        ranked, tables = [], []
        for arena in latest:
            own, entries = _settled(arena, rules), []
            for entry in _entries(db, arena, own):
                entries.append(entry)
                progress(min(done := done + 1, whole), whole)
            ranked.append(_market(home, arena, own, entries, top))
            tables.append({one.rule: one for one in reversed(entries)})
    return {
        "labels": home.labels(simulated=any(one.market.simulated for one in latest)),
        "markets": ranked,
        "over_markets": _over_markets(tables, top),
    }


def _scored(db: Transaction) -> Sequence[str]:
    query = select(StrategyRow.market).join(ScoreRow).distinct()
    return db.scalars(query.order_by(StrategyRow.market)).all()


def _latest(home: Home, db: Transaction, market: str) -> Arena:
    query = select(func.max(ScoreRow.split_id)).join(StrategyRow).filter_by(market=market)
    if (split_id := db.scalar(query)) is None:
        store.load(db, market, closed_by=0)  # An unknown one has a refusal of its own.
        raise Refusal(
            "no_run",
            f"Nothing has been scored on {market}. Begin with: assay evolve --market {market}",
        )
    return arenas.of_split(home, db, split_id)


def _settled(arena: Arena, rules: Rules) -> Rules:
    """An epoch is never shorter than a bar, and there must be enough of them to vary."""
    bars = arena.search.bars[arena.search.scored_from :]
    rules = replace(rules, epoch_seconds=max(rules.epoch_seconds, bars.bar_seconds))
    if len(boundary_marks(bars, rules.epoch_seconds)) <= _LEAST_EPOCHS:
        raise Refusal(
            "too_few_epochs",
            f"The search span of {arena.market.name} does not hold {_LEAST_EPOCHS} epochs of "
            f"{interval_name(rules.epoch_seconds)}. Give a shorter --epoch, or more history.",
        )
    return rules


def _entries(db: Transaction, arena: Arena, rules: Rules) -> Iterator[_Entry]:
    span = arena.search

    def scored(decisions: Decisions) -> tuple[dict[str, float], list[float], list[float]]:
        found = metrics.epochs(span.trade(decisions, start), rules)
        return (
            metrics.scores(found, rules),
            metrics.by_part(found.x, span.thresholds.folds, rules),
            [risk_adjusted(found.x, one, rules.epoch_seconds) for one in HURDLES],
        )

    start = span.scored_from
    query = (
        select(StrategyRow, ScoreRow.decisions).join(ScoreRow).filter_by(split_id=arena.split.id)
    )
    for row, packed in db.execute(
        query.order_by(ScoreRow.sequence).execution_options(yield_per=500)
    ):
        yield _Entry(
            row.code_hash[:10],
            row.code_hash,
            row.family or row.origin,
            (row.structure, *(row.numbers or ())),
            *scored(Decisions.from_bytes(packed)),
        )
    for name, source in control_sources().items():
        yield _Entry(
            name, None, "control", (name,), *scored(sandbox.run(source, span.bars).decisions)
        )


def _market(home: Home, arena: Arena, rules: Rules, entries: list[_Entry], top: int) -> Record:
    values = {name: np.array([one.scores[name] for one in entries]) for name in entries[0].scores}
    values["borda"] = metrics.borda(np.array([one.by_fold for one in entries]).T)
    ranks = {name: metrics.ranks(-row if name == "borda" else row) for name, row in values.items()}
    by_hurdle = np.array([*map(metrics.ranks, np.array([one.by_hurdle for one in entries]).T)])

    table = np.array([*ranks.values()])
    leading = set(np.argsort(table, kind="stable")[:, :top].ravel().tolist())
    leading |= set(by_hurdle.argmin(axis=1).tolist())
    shown = leading | {index for index, one in enumerate(entries) if one.code_hash is None}
    order = sorted(shown, key=lambda index: (ranks[FITNESS][index], index))
    gaps = np.ptp(table, axis=0)
    disputed = sorted((index for index in order if gaps[index]), key=lambda index: -gaps[index])

    bars, names = arena.search.bars[arena.search.scored_from :], list(ranks)
    return {
        "market": arena.market.name,
        "labels": home.labels(simulated=arena.market.simulated),
        "start": iso(bars.time[0]),
        "end": iso(bars.time[-1]),
        "epoch": interval_name(rules.epoch_seconds),
        "epochs": len(boundary_marks(bars, rules.epoch_seconds)) - 1,
        "missing_marks": metrics.missing_marks(bars, rules.epoch_seconds),
        "hurdle": rules.hurdle,
        "lambda": penalty(rules.hurdle, rules.epoch_seconds),
        "median_marks": rules.median_marks,
        "rho": rules.rho,
        "benchmark": rules.benchmark,
        "ranked": len(entries),
        "entries": [
            _named(entries[index])
            | {
                "scores": {name: float(row[index]) for name, row in values.items()},
                "ranks": {name: int(row[index]) for name, row in ranks.items()},
                "ranks_by_lambda": by_hurdle[:, index].tolist(),
            }
            for index in order
        ],
        "lambdas": [
            {"hurdle": one, "lambda": penalty(one, rules.epoch_seconds)} for one in HURDLES
        ],
        "leaders": {name: entries[int(row.argmin())].name for name, row in ranks.items()},
        "agreement": {
            name: figures.correlation(row.astype(float), ranks[FITNESS].astype(float))
            for name, row in ranks.items()
        },
        "disagreements": [
            {
                "name": entries[index].name,
                "best_under": names[int(table[:, index].argmin())],
                "best_rank": int(table[:, index].min()),
                "worst_under": names[int(table[:, index].argmax())],
                "worst_rank": int(table[:, index].max()),
            }
            for index in disputed[:_MOST_DISPUTED]
        ],
    }


def _over_markets(tables: list[dict[tuple[object, ...], _Entry]], top: int) -> list[Record]:
    """Borda's count of the fitness, among the sources that were scored on every market."""
    if len(tables) < 2:
        return []
    common = [rule for rule in reversed(tables[0]) if all(rule in table for table in tables)]
    runs = np.array([[table[rule].scores[FITNESS] for rule in common] for table in tables])
    count, ranks = metrics.borda(runs), np.array([*map(metrics.ranks, runs)])
    return [
        _named(tables[0][common[index]])
        | {"borda": float(count[index]), "ranks": ranks[:, index].tolist()}
        for place, index in enumerate(np.argsort(count, kind="stable"))
        if place < top or tables[0][common[index]].code_hash is None
    ]


def _named(entry: _Entry) -> Record:
    return {"name": entry.name, "code_hash": entry.code_hash, "family": entry.family}
