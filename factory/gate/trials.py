"""Put trials on record. Every one is counted, once."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from heapq import nsmallest
from itertools import count

from sqlalchemy import func, select

from assay.factory.gate.arenas import Arena, store_split
from assay.factory.gate.attempts import Trial
from assay.factory.gate.fits import Fitting
from assay.factory.gate.judgement import FINALIST, NO_OPENING, Judgement
from assay.factory.gate.screening import Screening
from assay.factory.scoring import figures, luck, profile
from assay.factory.search.candidates import PASTE, PUBLIC
from assay.factory.search.population import Member, Population
from assay.registry.ledger import Stage, Transaction, lifecycle, queries
from assay.registry.ledger.tables import BirthRow, ScoreRow, SeatRow, StrategyRow, TrialRow
from assay.sandbox import Decisions, Problem, Run
from assay.sandbox.bars import DAY, YEAR
from assay.sandbox.modes import versions

DUPLICATE = "duplicate"
# To say what a paste resembles, it is compared with so many: those with the nearest sketches.
_COMPARED = 64


@dataclass
class Entered:
    """What became of some candidates. `new` are the hashes that count as trials."""

    new: list[str] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    problems: dict[str, Sequence[Problem]] = field(default_factory=dict)
    duplicates: int = 0


def record(
    db: Transaction,
    arena: Arena,
    trials: Sequence[Trial],
    now: int,
    population: Population | None = None,
    generation_id: int | None = None,
    *,
    fitted: Fitting | None = None,
) -> Entered:
    """Each is judged against a count that includes them all. The population gets the new ones.

    A generated source that duplicates a member is rejected. It tests nothing, so it is no trial.
    """
    entered, by_hash = Entered(), {trial.code_hash: trial for trial in reversed(trials)}
    for trial in trials:
        if trial.candidate.origin == PASTE and (row := db.get(StrategyRow, trial.code_hash)):
            take_up(db, row, now)
    closed = judged(db, by_hash, arena.split.id)
    fresh = {
        name: by_hash[name] for name in (one.code_hash for one in trials) if name not in closed
    }
    entered.duplicates = len(trials) - len(fresh)
    if not fresh and fitted is None:
        return entered
    split_id = store_split(db, arena)
    old = queries.strategies_among(db, fresh)

    for name, trial in list(fresh.items()):
        member = trial.as_member()
        if trial.problems:
            entered.problems[name] = trial.problems
        elif member and population and (reason := population.duplication(member)):
            entered.duplicates += 1
            entered.problems[name] = [Problem(None, DUPLICATE, reason)]
            if name in old:  # It was scored under an earlier split, and stays so.
                del fresh[name]
            continue
        elif member and population:
            population.add(member)
            entered.members.append(member)
        if name not in old:
            entered.new.append(name)

    sharpes = {name: fresh[name].sharpe for name in entered.new}
    _count(db, arena.market.name, (fitted.others if fitted else {}) | sharpes)
    entries = count((db.scalar(select(func.max(StrategyRow.entry))) or 0) + 1)
    rows = {name: old.get(name) or _new_row(fresh[name], arena, next(entries)) for name in fresh}
    counted = tally(db, arena.market.name)
    sequence = db.scalar(select(func.max(ScoreRow.sequence)).filter_by(split_id=split_id)) or 0
    later: list[BirthRow | ScoreRow] = []
    for name, trial in fresh.items():
        if name not in old and (birth := trial.candidate.birth):
            later.append(BirthRow(code_hash=name, generation_id=generation_id, **asdict(birth)))
        if name in entered.problems or trial.scored is None:
            reject(db, rows[name], entered.problems[name], now)
            continue
        run, screening = trial.scored
        judgement = replace(
            _judgement(arena, rows[name].origin, screening, counted),
            resembles=_resembles(db, arena, run, screening) if rows[name].origin == PASTE else None,
            fitted=fitted.shown if fitted else None,
        )
        score = _score(db, rows[name], run, screening, judgement, now)
        score.split_id, score.sequence = split_id, (sequence := sequence + 1)
        later.append(score)
    db.flush()
    db.add_all(later)
    return entered


def take_up(db: Transaction, row: StrategyRow, now: int) -> None:
    """Make a stranger's paste the operator's. If it found no opening, it may look again."""
    if not row.is_public or row.stage == Stage.REJECTED:
        return
    row.is_public = False
    lifecycle.note(db, row.code_hash, "take_up", now, "The operator took up this public paste.")
    score = queries.latest_score(db, row.code_hash)
    if row.stage == Stage.SCORED and score.judgement["ground"] == NO_OPENING:
        score.judgement = score.judgement | {"ground": FINALIST}


def judged(db: Transaction, hashes: Collection[str], split_id: int | None) -> set[str]:
    """Only a strategy that is merely scored is judged again, and only under a new split."""
    own = StrategyRow.code_hash
    seated = select(SeatRow).filter_by(code_hash=own).exists()
    scored = select(ScoreRow).filter_by(code_hash=own, split_id=split_id).exists()
    closed = (StrategyRow.stage != Stage.SCORED) | StrategyRow.waiting_for.is_not(None)
    return set(db.scalars(select(own).where(own.in_(hashes), closed | seated | scored)))


def tally(db: Transaction, market: str) -> luck.Tally:
    sharpe = TrialRow.sharpe
    sums = select(func.count(), func.count(sharpe), func.avg(sharpe), func.avg(sharpe * sharpe))
    trials, measured, mean, mean_square = db.execute(sums.where(TrialRow.market == market)).one()
    return luck.Tally(trials, measured, max(mean_square - mean**2, 0) ** 0.5 if measured else 0.0)


def reject(db: Transaction, row: StrategyRow, problems: Sequence[Problem], now: int) -> None:
    row.verdict = row.sharpe = None
    row.problems = [asdict(problem) for problem in problems]
    lifecycle.advance(db, row, "reject", now, str(problems[0]), problems=len(problems))


def are_related(arena: Arena, one: Decisions, other: Decisions) -> bool:
    """Whether their positions on the search span are as good as the same."""
    held = (decisions.series()[arena.search.start :] for decisions in (one, other))
    return figures.correlation(*held) >= arena.thresholds.lineage_correlation


def _count(db: Transaction, market: str, sharpes: Mapping[str, float | None]) -> None:
    known = select(TrialRow.key).where(TrialRow.market == market, TrialRow.key.in_(sharpes))
    skipped = set(db.scalars(known))
    db.add_all(
        TrialRow(market=market, key=key, sharpe=sharpe)
        for key, sharpe in sharpes.items()
        if key not in skipped
    )


def _new_row(trial: Trial, arena: Arena, entry: int) -> StrategyRow:
    return StrategyRow(
        code_hash=trial.code_hash,
        market=arena.market.name,
        source=trial.source,
        entry=entry,
        origin=PASTE if trial.candidate.is_paste else trial.candidate.origin,
        is_public=trial.candidate.origin == PUBLIC,
        family=trial.candidate.family,
    )


def _score(
    db: Transaction, row: StrategyRow, run: Run, screening: Screening, given: Judgement, now: int
) -> ScoreRow:
    strategy = run.strategy
    row.structure, row.parameters, row.verdict = (
        strategy.structure,
        strategy.parameters,
        given.verdict,
    )
    row.ranges, row.numbers = strategy.ranges, list(strategy.numbers)
    row.sharpe = screening.search.figures.sharpe
    lifecycle.advance(db, row, "score", now, given.reason, **asdict(screening.search.figures))
    return ScoreRow(
        code_hash=row.code_hash,
        sketch=screening.sketch,
        # With no profile, a stranger's source is neither a parent nor a rival in the search.
        profile=asdict(screening.profile) if screening.profile and not row.is_public else None,
        versions=versions(),
        judgement=given.to_json(),
        decisions=run.decisions.to_bytes(),
    )


def _judgement(arena: Arena, origin: str, screening: Screening, counted: luck.Tally) -> Judgement:
    thresholds, fills = arena.thresholds, screening.search.figures.fill_count
    alpha = thresholds.paste_alpha if origin == PASTE else thresholds.search_alphas[0]
    sealed_years = (arena.split.sealed_end - arena.split.sealed_start) / YEAR
    days = screening.search.years * YEAR / DAY
    return Judgement(
        screening.verdict,
        screening.ground,
        screening.reason,
        screening.search,
        trials=counted.trials,
        luck_sharpe=luck.luck_sharpe(counted, screening.search.years),
        detectable_sharpe=luck.detectable_sharpe(sealed_years, alpha) if sealed_years else None,
        days_to_enough_fills=days * thresholds.ready_fills / fills if fills else None,
    )


def _resembles(db: Transaction, arena: Arena, run: Run, screening: Screening) -> str | None:
    relatives = _relatives(db, arena, run, screening.sketch)
    return next((one for one in relatives if one != run.strategy.code_hash), None)


def _relatives(db: Transaction, arena: Arena, run: Run, sketch: int) -> Iterator[str]:
    alike = {"market": arena.market.name, "structure": run.strategy.structure}
    yield from db.scalars(select(StrategyRow.code_hash).filter_by(**alike).limit(2)).all()
    scores = select(ScoreRow.sequence, ScoreRow.sketch).filter_by(split_id=arena.split.id)
    sketches = db.connection().execute(scores).all()  # From the index alone.
    near = (one for one in sketches if profile.may_be_alike(sketch, one[1]))
    for sequence, _ in nsmallest(_COMPARED, near, lambda one: (sketch ^ one[1]).bit_count()):
        found = select(ScoreRow).filter_by(split_id=arena.split.id, sequence=sequence)
        for score in db.scalars(found).all():
            if are_related(arena, run.decisions, Decisions.from_bytes(score.decisions)):
                yield score.code_hash
