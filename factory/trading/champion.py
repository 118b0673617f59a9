"""A market's champion: a pointer to one seat, which moves only when that seat has failed."""

from dataclasses import dataclass

from sqlalchemy import select

from assay.factory.home import Home
from assay.factory.markets import store
from assay.factory.scoring import paired
from assay.factory.scoring.forward import Forward
from assay.factory.trading import paper
from assay.factory.trading.evidence import Evidence
from assay.registry.ledger import Stage, Transaction, lifecycle
from assay.registry.ledger.tables import ChampionRow, EventRow, SeatRow, StrategyRow

READY_FOR_REVIEW = "READY_FOR_REVIEW"


@dataclass(frozen=True, eq=False)
class Seat:
    strategy: StrategyRow
    evidence: Evidence
    record: Forward

    @property
    def code_hash(self) -> str:
        return self.strategy.code_hash

    @property
    def failure(self) -> str | None:
        now, limits = paper.standing(self.record), self.evidence.thresholds
        if self.strategy.stage == Stage.DEMOTED:
            return "was demoted"
        had_time = now.fills >= limits.champion_fills and now.active_weeks >= limits.champion_weeks
        return (
            f"has E = {now.e_value:.2g} after {now.fills} fills"
            if had_time and now.e_value < 1
            else None
        )


def current(db: Transaction, market: str) -> str | None:
    query = select(ChampionRow.code_hash).filter_by(market=market).order_by(ChampionRow.id.desc())
    return db.scalar(query.limit(1))


def seats(home: Home, db: Transaction, market: str, *only: str) -> list[Seat]:
    """Those that have been registered, demoted ones too, the oldest first."""
    query = select(StrategyRow, SeatRow).join(SeatRow).join(EventRow).where(EventRow.name == "seat")
    query = query.where(StrategyRow.market == market).order_by(EventRow.id)
    rows = db.execute(query.where(StrategyRow.code_hash.in_(only)) if only else query).all()
    if not rows:
        return []
    bars = store.load(db, market, closed_by=home.now(db)).bars
    return [
        Seat(row, Evidence.from_text(seat.evidence), paper.on_record(home, db, seat, bars))
        for row, seat in rows
    ]


def review(home: Home) -> None:
    """Name each market's first champion, and replace one that has failed."""
    with home.ledger.read() as db:
        seated = select(StrategyRow.market).where(StrategyRow.stage.in_(lifecycle.SEATED))
        due = [name for name in db.scalars(seated.distinct()).all() if _successor(home, db, name)]
    for market in due:
        with home.ledger.write() as db:
            if found := _successor(home, db, market):
                code_hash, reason = found
                db.add(ChampionRow(market=market, code_hash=code_hash, time=home.now(db)))
                lifecycle.note(db, code_hash, "champion", home.now(db), reason)


def advantage(seat: Seat, incumbent: Seat) -> paired.Advantage | None:
    new, old = (paired.weekly(one.record.account) for one in (seat, incumbent))
    return paired.advantage(new, old, seat.evidence.thresholds.resamples)


def is_ready_for_review(seat: Seat, incumbent: Seat | None) -> bool:
    """The forward gate holds now, and it has beaten the champion week by week. It moves nothing."""
    passes = seat.record.passes
    if incumbent is None or seat.strategy.stage == Stage.DEMOTED or not passes[-1:].any():
        return False
    found = advantage(seat, incumbent)
    return found is not None and found.low > 0


def labels(home: Home, db: Transaction, row: StrategyRow) -> list[str]:
    if row.stage not in (Stage.READY, Stage.LIVE):
        return []
    if (incumbent := current(db, row.market)) in (None, row.code_hash):
        return []
    both = {
        one.code_hash: one for one in seats(home, db, row.market, row.code_hash, str(incumbent))
    }
    return [READY_FOR_REVIEW] * is_ready_for_review(both[row.code_hash], both[str(incumbent)])


def _successor(home: Home, db: Transaction, market: str) -> tuple[str, str] | None:
    """The seat with the highest E among those that have not failed, and why it is needed."""
    reason = f"It is the first champion of {market}."
    if incumbent := current(db, market):
        if (failure := seats(home, db, market, incumbent)[0].failure) is None:
            return None
        reason = f"It is the champion of {market}, since {incumbent[:10]} {failure}."
    challengers = [one for one in seats(home, db, market) if one.failure is None]
    best = max(challengers, key=lambda one: paper.standing(one.record).e_value, default=None)
    return (best.code_hash, reason) if best else None
