"""Open the sealed span for a finalist, if it has an opening. Each opening is spent for good."""

from dataclasses import asdict, dataclass, replace

from sqlalchemy import select

from assay import sandbox
from assay.factory.gate import trials
from assay.factory.gate.arenas import Arena
from assay.factory.gate.judgement import FINALIST, NO_OPENING, Holdout, Judgement, Verdict
from assay.factory.home import Home
from assay.factory.refusal import Refusal
from assay.factory.scoring import figures, luck, profile, significance, spans
from assay.factory.scoring.fitness import epoch_sums, log_excess
from assay.factory.search.candidates import PASTE, PUBLIC
from assay.registry.ledger import Stage, Transaction, lifecycle, queries
from assay.registry.ledger.tables import OpeningRow, ScoreRow, SeatRow, SplitRow, StrategyRow
from assay.sandbox import Decisions, SourceError
from assay.sandbox.bars import DAY, YEAR, Floats, iso

SEARCH = "search"
WAITING_FOR_SEAT = "a free seat"


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    ground: str
    reason: str
    holdout: Holdout | None = None


def open_for(home: Home, arena: Arena, code_hash: str, *, prone: bool = False) -> None:
    """Test a finalist on the sealed bars, or record why it cannot be. Any other is left alone.

    One of a family that is `prone` to overfit needs a stricter alpha.
    """
    with home.ledger.read() as db:
        if _waiting(db, arena, code_hash) is None:
            return
        source = db.get_one(StrategyRow, code_hash).source
        searched = arena.searched(db, code_hash)
        has_opening = not isinstance(_claim(db, arena, code_hash, prone), Outcome)
    result: Decisions | SourceError | None = None
    if has_opening:
        try:
            result = sandbox.run_sealed(source, arena.bars, searched)
        except SourceError as error:
            result = error

    # Nobody has seen the result yet. It counts only if the opening is still free now.
    with home.ledger.write() as db:
        if (judgement := _waiting(db, arena, code_hash)) is None:
            return
        row, claim = db.get_one(StrategyRow, code_hash), _claim(db, arena, code_hash, prone)
        if isinstance(claim, Outcome):
            _conclude(home, db, arena, row, judgement, claim)
        elif isinstance(result, SourceError):
            if result.problems[0].code == "holdout_fault":
                _spend(db, arena, row, claim, Verdict.CANNOT_TELL)
            trials.reject(db, row, result.problems, home.now(db))
        elif result is not None:
            decisions = result.long_only()
            outcome = judge(arena, decisions, claim)
            _spend(db, arena, row, claim, outcome.verdict, decisions, outcome.holdout)
            years = (arena.split.sealed_end - arena.split.sealed_start) / YEAR
            judgement = replace(judgement, detectable_sharpe=luck.detectable_sharpe(years, claim))
            _conclude(home, db, arena, row, judgement, outcome)


def search_openings(db: Transaction, arena: Arena) -> list[OpeningRow]:
    spent = select(OpeningRow).filter_by(split_id=arena.split.id, pool=SEARCH)
    return list(db.scalars(spent.order_by(OpeningRow.id)))


def opening_of(db: Transaction, arena: Arena, code_hash: str) -> OpeningRow | None:
    return db.scalar(select(OpeningRow).filter_by(split_id=arena.split.id, code_hash=code_hash))


def passed_with(db: Transaction, arena: Arena, code_hash: str) -> Decisions | None:
    """A strategy's decisions to the end of the sealed span, if it passed there."""
    opening = opening_of(db, arena, code_hash)
    if opening is None or opening.verdict != Verdict.EDGE:
        return None
    return Decisions.from_bytes(opening.decisions or b"")


def renewal_day(arena: Arena) -> str:
    return iso(spans.renewed_at(arena.spans, arena.thresholds))[:10]


def daily_returns(arena: Arena, decisions: Decisions) -> Floats:
    """On the search span. Finalists are alike if these correlate."""
    account = arena.trade_from(arena.search.start, decisions)
    return epoch_sums(log_excess(account).cash, account.bars, max(DAY, arena.bars.bar_seconds))


def _waiting(db: Transaction, arena: Arena, code_hash: str) -> Judgement | None:
    score = db.scalar(select(ScoreRow).filter_by(code_hash=code_hash, split_id=arena.split.id))
    if score is None or score.judgement["ground"] != FINALIST or db.get(SeatRow, code_hash):
        return None
    scored = db.get_one(StrategyRow, code_hash).stage == Stage.SCORED
    return Judgement.from_json(score.judgement) if scored else None


def _claim(db: Transaction, arena: Arena, code_hash: str, prone: bool) -> float | Outcome:
    """The alpha of the opening that this finalist may have, or why it has none."""
    thresholds, row = arena.thresholds, db.get_one(StrategyRow, code_hash)
    if queries.latest_split(db, arena.market.name) is not db.get(SplitRow, arena.split.id):
        raise Refusal("market_moved", f"{arena.market.name} has a new split by now. Try again.")
    own = arena.searched(db, code_hash)
    if row.origin == PASTE:
        if opening := _of_lineage(db, arena, row, own):
            return _not_tested(arena, code_hash, "its relative {} spent their opening", opening)
        return thresholds.paste_alpha

    spent = search_openings(db, arena)
    for opening in spent:
        other = arena.searched(db, opening.code_hash)
        alike = figures.correlation(daily_returns(arena, own), daily_returns(arena, other))
        if alike >= thresholds.finalist_correlation:
            return _not_tested(
                arena, code_hash, "{}, which is much like it, had an opening", opening
            )
    if len(spent) >= len(thresholds.search_alphas):
        return _not_tested(arena, code_hash, "the search's last opening went to {}", spent[-1])
    return min(thresholds.search_alphas[len(spent)], thresholds.prone_alpha if prone else 1.0)


def _of_lineage(
    db: Transaction, arena: Arena, row: StrategyRow, own: Decisions
) -> OpeningRow | None:
    """The opening that a relative has spent. A stranger's counts against strangers alone."""
    spent = select(OpeningRow.id, OpeningRow.code_hash, StrategyRow.structure, ScoreRow.sketch)
    spent = spent.select_from(OpeningRow).join(StrategyRow).order_by(OpeningRow.id)
    spent = spent.join(
        ScoreRow,
        (ScoreRow.code_hash == OpeningRow.code_hash) & (ScoreRow.split_id == OpeningRow.split_id),
    ).where(OpeningRow.split_id == arena.split.id)
    if not row.is_public:
        spent = spent.where(OpeningRow.pool != PUBLIC)
    sketch = db.get_one(ScoreRow, (row.code_hash, arena.split.id)).sketch
    for opening_id, code_hash, structure, other in db.execute(spent).all():
        if structure == row.structure or (
            profile.may_be_alike(sketch, other)
            and trials.are_related(arena, own, arena.searched(db, code_hash))
        ):
            return db.get_one(OpeningRow, opening_id)
    return None


def _not_tested(arena: Arena, code_hash: str, relation: str, opening: OpeningRow) -> Outcome:
    relation = relation.format(opening.code_hash[:10])
    return Outcome(
        Verdict.CANNOT_TELL,
        NO_OPENING,
        f"It was not tested: {relation}, with the verdict {opening.verdict}. The next opening "
        f"comes when the bars reach about {renewal_day(arena)}. It can have a forward-only seat "
        f"now: assay paper {code_hash[:10]}",
    )


def judge(arena: Arena, decisions: Decisions, alpha: float) -> Outcome:
    """The holdout's test itself. It records nothing, so its caller answers for the opening."""
    thresholds, account = arena.thresholds, arena.trade_from(arena.sealed_start, decisions)
    p_values, time = significance.of_gain(account, thresholds.resamples), account.bars.time
    holdout = Holdout(
        iso(time[0]), iso(time[-1]), alpha, p_values.largest, p_values, figures.figures(account)
    )
    if p_values.largest <= alpha:
        reason = (
            "On the sealed bars it beat both cash and holding the market, by more than luck "
            f"explains (p = {p_values.largest:.3f}, where {alpha:g} was needed). Its author may "
            "have seen those prices, so only forward results can earn it a wallet."
        )
        return Outcome(Verdict.EDGE, "passed_holdout", reason, holdout)
    if significance.of_loss(account, thresholds.resamples) <= thresholds.worse_alpha:
        reason = "On the sealed bars it did worse than cash, by more than bad luck explains."
        return Outcome(Verdict.WORSE, "lost_in_holdout", reason, holdout)
    reason = (
        "It did well on the search span, but on the sealed bars it could not be told from luck."
    )
    return Outcome(Verdict.CANNOT_TELL, "failed_holdout", reason, holdout)


def _spend(
    db: Transaction,
    arena: Arena,
    row: StrategyRow,
    alpha: float,
    verdict: Verdict,
    decisions: Decisions | None = None,
    holdout: Holdout | None = None,
) -> None:
    db.add(
        OpeningRow(
            split_id=arena.split.id,
            code_hash=row.code_hash,
            pool=PUBLIC if row.is_public else PASTE if row.origin == PASTE else SEARCH,
            alpha=alpha,
            verdict=verdict,
            figures=holdout and asdict(holdout),
            decisions=decisions and decisions.to_bytes(),
        )
    )


def _conclude(
    home: Home,
    db: Transaction,
    arena: Arena,
    row: StrategyRow,
    judgement: Judgement,
    outcome: Outcome,
) -> None:
    passed = outcome.verdict == Verdict.EDGE
    alphas = select(OpeningRow.alpha).filter_by(split_id=arena.split.id)
    pastes = db.scalars(alphas.where(OpeningRow.pool != SEARCH)).all()
    counted = trials.tally(db, arena.market.name)  # It was chosen among all of these.
    db.get_one(ScoreRow, (row.code_hash, arena.split.id)).judgement = replace(
        judgement,
        trials=counted.trials,
        luck_sharpe=luck.luck_sharpe(counted, judgement.search.years),
        verdict=outcome.verdict,
        ground=outcome.ground,
        reason=outcome.reason,
        holdout=outcome.holdout if passed else None,  # A failed opening's figures stay sealed.
        pastes_opened=len(pastes),
        pastes_passing_by_luck=sum(pastes),
    ).to_json()
    row.verdict, row.waiting_for = outcome.verdict, WAITING_FOR_SEAT if passed else None
    lifecycle.note(db, row.code_hash, "holdout", home.now(db), outcome.reason)
