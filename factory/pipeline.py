"""The life of a strategy, from top to bottom.

source -> rejected                 it was refused, or failed
       -> scored                   walk-forward on the search span
scored -> paper                    it passed the sealed holdout, or the operator seated it
paper  -> ready -> live            it passed the forward gate, and a vault was funded
paper, ready, live -> demoted      final; the post-mortem goes on chain
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from assay.factory.gate import arena, holdout, trials
from assay.factory.gate.arena import Arena
from assay.factory.gate.trials import Trial
from assay.factory.home import Home
from assay.factory.search.candidates import PASTE, Candidate
from assay.factory.trading import demotion, seats


def submit(home: Home, typed: str, market: str, *, fit: bool = False) -> Trial:
    """A paste. Fitting comes before the entrance: the source with its last fit is what enters."""
    field = arena.current(home, market)
    fitted = trials.fit(field, typed) if fit else None
    candidate = Candidate(typed, PASTE, parameters=fitted.parameters if fitted else {})
    return _enter(home, field, [candidate], fitted=fitted)[0]


def campaign(
    home: Home,
    market: str,
    candidates: Sequence[Candidate],
    *,
    most_seats: int,
    on_trial: Callable[[], None],
) -> list[Trial]:
    """Generated candidates. They share the search's few openings of the holdout."""
    field = arena.current(home, market)
    return _enter(home, field, candidates, most_seats=most_seats, on_trial=on_trial)


def _enter(
    home: Home,
    field: Arena,
    candidates: Sequence[Candidate],
    *,
    fitted: trials.Fitting | None = None,
    most_seats: int = 1,
    on_trial: Callable[[], None] = lambda: None,
) -> list[Trial]:
    """The one entrance: every source meets the same checks, whoever wrote it."""
    # Run each in the jail, on the search span alone.
    tried = []
    with ThreadPoolExecutor(os.cpu_count()) as executor:
        for trial in executor.map(partial(trials.attempt, home, field), candidates):
            tried.append(trial)
            on_trial()

    # Count them all, failures too, and record each as rejected or scored.
    trials.record(home, field, tried, fitted)

    # The fittest go to the sealed holdout, for as long as openings last.
    for code_hash in holdout.finalists(home, field, [trial.code_hash for trial in tried]):
        most_seats -= holdout.open_for(home, field, code_hash)
        if most_seats == 0:
            break

    # Those that passed take a paper seat, and their hashes go on chain.
    seats.fill(home)
    return tried


def give_seat(home: Home, typed_hash: str) -> str:
    """A forward-only seat. It skips the holdout, and is labelled so; it skips nothing after it."""
    code_hash = seats.request(home, typed_hash)
    seats.fill(home)
    return code_hash


def run(home: Home, until: int | None, watcher: Callable[[int, int], None]) -> None:
    """Trade the seats on paper, fund those that pass the forward gate, and demote by the rules."""
    from assay.factory.trading import trader  # It loads web3.

    trader.run(home, until, watcher)


def demote(home: Home, typed_hash: str, reason: str) -> str:
    """On the operator's word. The seat goes to the next in the queue."""
    code_hash = demotion.demote(home, typed_hash, demotion.operator_cause(reason))
    seats.fill(home)
    return code_hash
