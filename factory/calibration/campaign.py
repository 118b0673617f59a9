"""One campaign: a throwaway home, the product's own search and holdout, and the years after."""

import tempfile
import zlib
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from assay import sandbox
from assay.factory import pipeline
from assay.factory.calibration.cells import Cell
from assay.factory.gate import trials
from assay.factory.gate.arenas import Arena
from assay.factory.gate.judgement import Verdict
from assay.factory.gate.workers import Workers
from assay.factory.home import Home
from assay.factory.markets import simulation, store
from assay.factory.markets.simulation import Regime
from assay.factory.refusal import Refusal
from assay.factory.research import generations
from assay.factory.scoring import deflation, forecast, spans
from assay.factory.scoring.forecast import Scored
from assay.factory.scoring.forward import Forward
from assay.factory.scoring.thresholds import Thresholds
from assay.factory.search.evolution import Plan
from assay.factory.search.population import Member
from assay.factory.trading import evidence, paper
from assay.factory.trading.evidence import Evidence
from assay.registry.ledger import Transaction, queries
from assay.registry.ledger.tables import StrategyRow
from assay.sandbox import Bars, Costs
from assay.sandbox.bars import DAY
from assay.strategies import template_sources, trap_sources

SHUFFLED = "shuffled"
YEAR_DAYS, AFTER_DEATH_DAYS, SHOCK_TIMES = 365, 730, 2
_NOW, _MARKET = 1_704_067_200, "KNOWN"
_EMPTY = (Regime.PLAIN, Regime.RISING, Regime.FAT_TAILS, Regime.CLUSTERED, Regime.JUMPS)


@dataclass(frozen=True, eq=False)
class Setup:
    """`real` are bars whose returns, shuffled, make one more market without an edge."""

    thresholds: Thresholds
    candidates: int = 100
    days: int = 1460
    seed: int = 0
    real: Bars | None = None

    def __post_init__(self) -> None:
        if self.days < (least := spans.least_days(self.thresholds)):
            raise Refusal(
                "too_little_history",
                f"With these [gate] settings nothing can pass on under {least:,} days of history, "
                f"so there would be nothing to measure. Give --days {least} or more.",
            )


@dataclass(frozen=True)
class SeatFate:
    """Days count from the registration. In a second future, the edge ends after a year."""

    family: str
    # After a year. With `demoted_by`, they say why a seat got no wallet.
    fills: int
    highest_e_value: float
    funded_day: float | None
    demoted_by: str | None
    forecast: Scored | None
    shocked_forecast: Scored | None
    # Of one that held a wallet when its edge ended: the days to its demotion, infinite as None.
    outlived_edge: bool = False
    days_to_demotion: float | None = None


@dataclass(frozen=True)
class Outcome:
    """The Sharpe ratios are of the campaign's best candidate, on the search span's test folds."""

    cell: str
    number: int
    market: str
    best_sharpe: float
    deflated_sharpe: float
    openings: int
    seats: list[SeatFate] = field(default_factory=list)


def run(setup: Setup, cell: Cell, number: int) -> Outcome:
    market = _Truth(setup, cell, number)
    plan = Plan(
        setup.candidates, number, cell.method, templates=template_sources() | trap_sources()
    )
    with tempfile.TemporaryDirectory() as folder, Home(Path(folder)) as home:
        home.settings = home.settings.model_copy(update={"gate": setup.thresholds})
        home.start_replay(_NOW)
        with home.ledger.write() as db:
            store.create(db, _MARKET, market.bars(0), Costs(), {"calibration": cell.name})
        generation = generations.begin(home, _MARKET, plan)
        arena, known, finalists = pipeline.search(home, generation, Workers(1), lambda *_: None)
        with home.ledger.read() as db:
            best = max(known.population.members.values(), key=lambda one: one.profile.sharpe)
            passed = [
                (one, evidence.gather(home, db, arena, queries.latest_score(db, one.code_hash))[0])
                for one in finalists
                if db.get_one(StrategyRow, one.code_hash).verdict == Verdict.EDGE
            ]
            return Outcome(
                *(cell.name, number, market.name, best.profile.sharpe, _deflated(db, arena, best)),
                openings=len(queries.openings(db, arena.split.id)),
                seats=[_fate(market, member, frozen) for member, frozen in passed],
            )


class _Truth:
    """A campaign's market. Every future that it gives begins with the same history."""

    def __init__(self, setup: Setup, cell: Cell, number: int) -> None:
        self._setup, self.edge = setup, cell.edge
        self._seed = (setup.seed, zlib.crc32(cell.name.encode()), number)
        empty: list[str] = [*_EMPTY, *[SHUFFLED] * (setup.real is not None)]
        self.name = str(Regime.PLAIN if self.edge else empty[number % len(empty)])

    def bars(self, forward_days: int, edge_days: int | None = None) -> Bars:
        days, start = self._setup.days, _NOW - self._setup.days * DAY
        if self._setup.real is not None and self.name == SHUFFLED:
            whole = simulation.shuffled(
                self._setup.real, seed=self._seed, start=start, days=days + YEAR_DAYS
            )
            return whole[: (days + forward_days) * 24]
        return simulation.simulate(
            seed=self._seed,
            start=start,
            days=days + forward_days,
            price=2000,
            volatility=0.6,
            edge=self.edge,
            edge_days=edge_days and days + edge_days,
            regime=Regime(self.name),
        )


def _deflated(db: Transaction, arena: Arena, best: Member) -> float:
    account = arena.search.trade(arena.searched(db, best.code_hash), arena.search.scored_from)
    return deflation.of_account(account, trials.tally(db, _MARKET))


def _fate(market: _Truth, member: Member, frozen: Evidence) -> SeatFate:
    def follow(bars: Bars) -> Forward:
        """Decisions are causal, so one batch run gives those that lock-step would."""
        decisions = sandbox.run(member.strategy.source, bars).decisions.long_only()
        return paper.follow(frozen, _NOW, decisions, bars)

    year = market.bars(YEAR_DAYS)
    record = follow(year)
    funded = record.ready_at is not None and (
        not record.breach or record.ready_at < record.breach.bar
    )
    fate = SeatFate(
        family=member.family,
        fills=len(record.account.fills),
        highest_e_value=float(record.e_value.max()),
        funded_day=(record.ready_at or 0) / 24 if funded else None,
        demoted_by=record.breach.rule if record.breach else None,
        forecast=forecast.score(frozen.forecast, record.account),
        shocked_forecast=forecast.score(frozen.forecast, follow(_shocked(year)).account),
    )
    if not (funded and market.edge) or record.breach:
        return fate
    breach = follow(market.bars(YEAR_DAYS + AFTER_DEATH_DAYS, edge_days=YEAR_DAYS)).breach
    days = breach.bar / 24 - YEAR_DAYS if breach else None
    return replace(fate, outlived_edge=True, days_to_demotion=days)


def _shocked(bars: Bars) -> Bars:
    """From the registration on, every move is larger than any forecast had reason to expect."""
    now = bars.index_at(_NOW)
    level, is_later = bars.close[now - 1], np.arange(len(bars)) >= now
    moved = {
        name: np.where(is_later, level * (price / level) ** SHOCK_TIMES, price)
        for name in ("open", "high", "low", "close")
        for price in [getattr(bars, name)]
    }
    return replace(bars, **moved)
