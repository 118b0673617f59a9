"""Repeat a search as bars arrive. It makes a generation only when there is new evidence."""

import warnings
from collections.abc import Callable, Sequence

from assay.factory import pipeline
from assay.factory.gate.workers import Workers
from assay.factory.home import Home
from assay.factory.markets import store
from assay.factory.refusal import Refusal, as_bad_option
from assay.factory.research.report import Report
from assay.factory.search.evolution import Plan
from assay.factory.trading.schedule import Chore
from assay.sandbox.bars import DAY
from assay.sandbox.catalogue import interval_seconds


def chore(
    home: Home,
    every: str,
    markets: Sequence[str],
    plan: Plan,
    workers: Workers,
    tell: Callable[[Report], None],
) -> Chore:
    """With no `markets`, all are searched. One that cannot be is no reason to stop trading."""
    with as_bad_option("--evolve-every"):
        seconds = interval_seconds(every)
    with home.ledger.read() as db:
        for name in markets:
            store.load(db, name, closed_by=None)
    warned = set()

    def search() -> None:
        with home.ledger.read() as db:
            names = markets or store.names(db)
        for name in names:
            try:
                report = pipeline.evolve(home, name, plan, workers, lambda *_: None)
            except Refusal as refusal:
                if (name, refusal.code) not in warned:
                    warnings.warn(f"{name} is not searched for now. {refusal}", stacklevel=1)
                warned.add((name, refusal.code))
            else:
                if not report["repeated"]:
                    tell(report)

    # Evidence comes in whole weeks, so a replay loses little by looking once a day.
    return Chore(max(seconds, DAY) if home.is_replay else seconds, search)
