"""What is charged for: each new trial that the allowlist let in, and each answer of a model."""

from collections.abc import Sequence
from dataclasses import dataclass

from assay import sandbox
from assay.factory import networks
from assay.factory.gate.attempts import Trial
from assay.factory.gate.trials import Entered
from assay.factory.home import Home
from assay.factory.meter import books, tickets
from assay.factory.search.candidates import Candidate
from assay.registry.ledger import Transaction, queries
from assay.registry.ledger.tables import EntryRow
from assay.sandbox import SourceError

# An account that fills itself keeps this many backtests in hand, for commands that run at once.
_SPARE_BACKTESTS = 100
_REFILL_BACKTESTS = 2_000


@dataclass(frozen=True)
class Bill:
    """`due` are the hashes that cost a backtest if they turn out to be new trials."""

    home: Home
    account: str
    due: frozenset[str] = frozenset()
    ticket: str | None = None

    def pay(self, db: Transaction, entered: Entered) -> None:
        """In the transaction that records the trials."""
        new = [name for name in entered.new if name in self.due]
        if self.ticket is not None:
            (tickets.debit if new else tickets.release)(db, self.ticket)
        elif new:
            _debit(self.home, db, self.account, f"trials:{new[0]}", backtests=len(new))


def bill(
    home: Home, account: str, market: str, tried: Sequence[Trial], ticket: str | None = None
) -> Bill:
    """Before the trials are recorded. A ticket stands in for the account."""
    if ticket is None and not home.settings.meter.on:
        return Bill(home, account)
    with home.ledger.read() as db:
        if ticket is not None and not tickets.is_held(db, ticket):
            return Bill(home, account)
        known = set(queries.strategies_among(db, [trial.code_hash for trial in tried]))
    due = frozenset(
        trial.code_hash
        for trial in tried
        if trial.code_hash not in known and (trial.scored or _admitted(trial.candidate, market))
    )
    if ticket is None and due:
        cover(home, account, backtests=len(due))
    return Bill(home, account, due, ticket)


def is_free(home: Home, source: str, market: str) -> bool:
    """Whether a paste can be seen to cost nothing, without running it."""
    if (code_hash := _admitted(Candidate(source, ""), market)) is None:
        return True
    with home.ledger.read() as db:
        return bool(queries.strategies_among(db, [code_hash]))


def debit_call(home: Home, db: Transaction, call_id: int) -> None:
    """In the transaction that records the model's answer."""
    if home.settings.meter.on:
        _debit(home, db, books.FORGE, f"call:{call_id}", model_calls=1)


def cover(home: Home, account: str, *, backtests: int = 0, model_calls: int = 0) -> None:
    """See that one of the factory's accounts can pay for this much, or raise `no_credit`."""
    if not home.settings.meter.on:
        return
    needed = books.price(home, backtests=backtests, model_calls=model_calls)
    with home.ledger.read() as db:
        if not has_free_money(home):
            books.require(db, account, needed)
            return
        least = needed + books.price(home, backtests=_SPARE_BACKTESTS)
        if books.balance(db, account) >= least:
            return
    from assay.factory.meter import funding  # It loads web3.

    refill = books.price(home, backtests=_REFILL_BACKTESTS, model_calls=_REFILL_BACKTESTS)
    funding.refill(home, account, least, max(least, refill))


def has_free_money(home: Home) -> bool:
    """Whether the meter takes the dev chain's own test USDC."""
    chain = home.settings.chain
    return networks.network_of(chain).is_dev and not networks.cash_address(chain)


def _admitted(candidate: Candidate, market: str) -> str | None:
    """Its code hash, unless `assay check` would refuse it."""
    try:
        return sandbox.check(candidate.source, candidate.parameters, market).code_hash
    except SourceError:
        return None


def _debit(home: Home, db: Transaction, account: str, key: str, **bought: int) -> None:
    amount, now = books.price(home, **bought), home.now(db)
    row = EntryRow(time=now, account=account, kind=books.DEBIT, key=key, amount=amount, **bought)
    books.spend(db, row)
