"""Run a candidate on the search span, and put it on record. Every one is counted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from sqlalchemy import select

from assay import sandbox
from assay.factory import fitting
from assay.factory.gate.arena import Arena, store_split
from assay.factory.gate.judgement import Fitted, Judgement
from assay.factory.gate.screening import Screening, screen
from assay.factory.home import Home
from assay.factory.refusal import Refusal
from assay.factory.scoring import figures, luck
from assay.factory.search.candidates import PASTE, Candidate
from assay.registry.ledger import Stage, Transaction, lifecycle
from assay.registry.ledger.tables import ScoreRow, SeatRow, StrategyRow, TrialRow
from assay.sandbox import Decisions, InputError, Problem, Run, SourceError
from assay.sandbox.bars import DAY, YEAR
from assay.sandbox.modes import versions


@dataclass(frozen=True)
class Fitting:
    """The parameters that fitting chose, and the Sharpe ratio of each other set that it tried."""

    parameters: dict[str, int | float]
    shown: Fitted
    others: dict[str, float | None]


@dataclass(frozen=True)
class Trial:
    """A run and its screening; or problems; or neither, for a hash that is judged already."""

    candidate: Candidate
    source: str
    scored: tuple[Run, Screening] | None = None
    problems: Sequence[Problem] = field(default=())

    @property
    def code_hash(self) -> str:
        return sandbox.code_hash(self.source)

    @property
    def sharpe(self) -> float | None:
        return self.scored[1].search.figures.sharpe if self.scored else None


def attempt(home: Home, arena: Arena, candidate: Candidate) -> Trial:
    """Run it in the jail, unless its hash is known. Nothing is written."""
    name = arena.market.name
    try:
        strategy = sandbox.check(candidate.source, candidate.parameters, name)
        with home.ledger.read() as db:
            if _is_judged(db, strategy.code_hash, arena.split.id):
                return Trial(candidate, strategy.source)
        run = sandbox.run(candidate.source, arena.search_bars, candidate.parameters, name)
    except SourceError as error:
        if isinstance(error, InputError) and candidate.origin == PASTE:
            raise _on_search_span(error) from None
        return Trial(candidate, error.source or candidate.source, problems=error.problems)
    run = replace(run, decisions=run.decisions.long_only())
    return Trial(candidate, run.strategy.source, (run, screen(arena, run.decisions)))


def fit(arena: Arena, typed: str) -> Fitting | None:
    """Fit on the search span. A source that is refused has no fit, and is left to the entrance."""
    try:
        strategy = sandbox.check(typed, market=arena.market.name)
    except SourceError:
        return None
    result = fitting.fit(
        strategy, arena.search_bars, arena.market.costs, arena.thresholds, start=arena.search_start
    )
    if result.last is None or result.walk.account is None:
        raise Refusal("too_short_to_fit", f"The search span is too short: {result.walk.reason}")
    others = {
        one.key: screen(arena, one.run.decisions).search.figures.sharpe if one.run else None
        for one in result.tried
        if one.key != result.last.code_hash
    }
    shown = Fitted(len(result.tried), figures.figures(result.walk.account), result.walk.folds)
    return Fitting(result.last.parameters, shown, others)


def record(home: Home, arena: Arena, trials: Sequence[Trial], fitted: Fitting | None) -> None:
    """Store the trials, all or none. Each is judged against the count that includes them all."""
    name = arena.market.name
    with home.ledger.write() as db:
        ran = {trial.code_hash: trial for trial in trials if trial.scored or trial.problems}
        others = {} if fitted is None else fitted.others
        known = {key for key in ran if _is_judged(db, key, arena.split.id)}
        if not others and known == set(ran):
            return
        split_id, now = store_split(db, arena), home.now(db)
        sharpes = {key: one.sharpe for key, one in ran.items()}
        _count(db, name, others | sharpes)
        counted = db.scalars(select(TrialRow.sharpe).filter_by(market=name)).all()

        for code_hash, trial in ran.items():
            if _is_judged(db, code_hash, split_id):
                continue
            row = db.get(StrategyRow, code_hash) or _new_row(trial, name)
            if trial.scored is None:
                reject(db, row, trial.problems, now)
                continue
            run, screening = trial.scored
            judgement = replace(
                _judgement(arena, trial.candidate, screening, counted),
                resembles=_resembles(db, arena, run) if row.origin == PASTE else None,
                fitted=fitted.shown if fitted else None,
            )
            row.structure, row.parameters = run.strategy.structure, run.strategy.parameters
            row.verdict = judgement.verdict
            shown = asdict(screening.search.figures)
            lifecycle.advance(db, row, "score", now, judgement.reason, **shown)
            db.add(
                ScoreRow(
                    code_hash=code_hash,
                    split_id=split_id,
                    decisions=run.decisions.to_bytes(),
                    versions=versions(),
                    judgement=judgement.to_json(),
                )
            )


def reject(db: Transaction, row: StrategyRow, problems: Sequence[Problem], now: int) -> None:
    row.verdict, row.problems = None, [asdict(problem) for problem in problems]
    lifecycle.advance(db, row, "reject", now, str(problems[0]), problems=len(problems))


def are_related(arena: Arena, one: Decisions, other: Decisions) -> bool:
    """Whether their positions on the search span are as good as the same."""
    held = (decisions.series()[arena.search_start :] for decisions in (one, other))
    return figures.correlation(*held) >= arena.thresholds.lineage_correlation


def _is_judged(db: Transaction, code_hash: str, split_id: int | None) -> bool:
    """Only a strategy that is merely scored is judged again, and only under a new split."""
    if (row := db.get(StrategyRow, code_hash)) is None:
        return False
    if row.stage != Stage.SCORED or row.waiting_for or db.get(SeatRow, code_hash):
        return True
    return split_id is not None and db.get(ScoreRow, (code_hash, split_id)) is not None


def _count(db: Transaction, market: str, sharpes: Mapping[str, float | None]) -> None:
    for key, sharpe in sharpes.items():
        db.merge(TrialRow(market=market, key=key, sharpe=sharpe))


def _new_row(trial: Trial, market: str) -> StrategyRow:
    origin, family = trial.candidate.origin, trial.candidate.family
    return StrategyRow(
        code_hash=trial.code_hash, market=market, source=trial.source, origin=origin, family=family
    )


def _judgement(
    arena: Arena, candidate: Candidate, screening: Screening, counted: Sequence[float | None]
) -> Judgement:
    limits, fills = arena.thresholds, screening.search.figures.fill_count
    alpha = limits.paste_alpha if candidate.origin == PASTE else limits.search_alphas[0]
    sealed_years = (arena.split.sealed_end - arena.split.sealed_start) / YEAR
    sharpes = [sharpe for sharpe in counted if sharpe is not None]
    days = screening.years * YEAR / DAY
    return Judgement(
        screening.verdict,
        screening.ground,
        screening.reason,
        screening.search,
        trials=len(counted),
        luck_sharpe=luck.luck_sharpe(len(counted), sharpes, screening.years),
        detectable_sharpe=luck.detectable_sharpe(sealed_years, alpha) if sealed_years else None,
        days_to_enough_fills=days * limits.ready_fills / fills if fills else None,
    )


def _resembles(db: Transaction, arena: Arena, run: Run) -> str | None:
    return next((one for one in _relatives(db, arena, run) if one != run.strategy.code_hash), None)


def _relatives(db: Transaction, arena: Arena, run: Run) -> Iterator[str]:
    alike = {"market": arena.market.name, "structure": run.strategy.structure}
    yield from db.scalars(select(StrategyRow.code_hash).filter_by(**alike)).all()
    scores = select(ScoreRow.code_hash, ScoreRow.decisions).filter_by(split_id=arena.split.id)
    for code_hash, decisions in db.execute(scores).all():
        if are_related(arena, run.decisions, Decisions.from_bytes(decisions)):
            yield code_hash


def _on_search_span(error: InputError) -> InputError:
    note = " (Those are the market's bars up to the end of its search span; the rest are sealed.)"
    return InputError(
        replace(one, message=one.message + note) if one.code == "too_few_bars" else one
        for one in error.problems
    )
