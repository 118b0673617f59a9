"""All that the server accepts from outside: pastes, and the operator's prices."""

import os
import secrets
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastapi import HTTPException, Request, UploadFile

from assay.factory import market_data, records
from assay.factory.home import Home
from assay.factory.markets import price_files, store
from assay.factory.markets.simulation import SHARPE_3
from assay.factory.meter import tickets
from assay.factory.refusal import Refusal
from assay.factory.search.candidates import PASTE, PUBLIC
from assay.factory.storage.layout import TOKEN_FILE
from assay.factory.submissions import queue
from assay.factory.web import clients, paying
from assay.factory.web.site import Site, site_of
from assay.registry.ledger import Transaction
from assay.sandbox import InputError, SourceError, identity
from assay.sandbox.problems import suggestion

OFFERED_MARKET = "SIMULATED-1h"
_SOON = {"Retry-After": "10"}


@dataclass(frozen=True)
class Taken:
    """`headers` belong in the answer: they hold the receipt of a payment."""

    id: str
    headers: dict[str, str]


def take(request: Request, source: str, market: str) -> Taken:
    """It is on disk when this returns. All that could refuse it comes before any payment."""
    site, client = site_of(request), clients.client_of(request)
    home, rate = site.home, (client, "pastes", site.home.settings.server.pastes_per_minute)
    _check_text(source)
    site.rates.check(*rate)
    with home.ledger.read() as db:
        _check_market(db, market)
        _check_room(site, db, client)
    payment = paying.collect(request, source, market)
    with home.ledger.write() as db:
        if payment.account is None:
            _check_room(site, db, client)
        ticket = queue.add(db, source, market, PUBLIC if site.is_public else PASTE, client)
        if payment.account is not None:
            try:
                tickets.hold(home, db, payment.account, ticket)
            except Refusal as refusal:
                raise HTTPException(402, refusal.message, payment.headers) from None
    if site.is_public:
        site.rates.count(*rate)
    return Taken(ticket, payment.headers)


def import_prices(
    request: Request, market: str, upload: UploadFile, token: str | None
) -> dict[str, Any]:
    """The market as `assay data list` shows it, with the bars `added` and the file's `warnings`."""
    home = (site := site_of(request)).home
    if site.is_public and not _is_operator(home, token or ""):
        raise HTTPException(
            403, f"Only the operator may upload prices. Give the token in the home's {TOKEN_FILE}."
        )
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(upload.file, copy)
        copy.flush()
        try:
            costs = market_data.settle_costs(market, {})
            prices = market_data.without_open_bars(price_files.read(Path(copy.name)))
            added = market_data.import_bars(home, market, prices.bars, costs)
        except InputError as error:
            raise HTTPException(422, error.problems[0].message) from None
        except Refusal as refusal:
            message = refusal.message.removeprefix(f"{copy.name}: ")
            status = 413 if refusal.code == "file_too_large" else 422
            raise HTTPException(status, message.replace(copy.name, "the file")) from None
    return records.market(home, market) | {"added": added, "warnings": prices.warnings}


def offer_market(home: Home) -> None:
    """A home with no market gets one to try: four SIMULATED years, with momentum of Sharpe 3."""
    with home.ledger.read() as db:
        if store.names(db):
            return
    recipe = market_data.Simulation(forward_days=365, edge=SHARPE_3["momentum"])
    market_data.simulate(home, OFFERED_MARKET, recipe, {})


def operator_token(home: Home) -> str:
    """Made on first use. Remove its file to have a new one."""
    path = home.folder / TOKEN_FILE
    with (
        suppress(FileExistsError),
        open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
    ):
        file.write(secrets.token_urlsafe(32) + "\n")
    return path.read_text(encoding="utf-8").strip()


def _is_operator(home: Home, token: str) -> bool:
    given = token.strip().encode(errors="replace")
    return bool(given) and secrets.compare_digest(given, operator_token(home).encode())


def _check_text(source: str) -> None:
    try:
        identity.canonical(source)
    except InputError as error:
        problem = error.problems[0]
        place = "" if problem.line is None else f"Line {problem.line}: "
        status = 413 if problem.code == "source_too_large" else 422
        raise HTTPException(status, place + problem.message) from None
    except SourceError:
        pass  # It is text. The pipeline puts what is wrong with it on record.


def _check_market(db: Transaction, market: str) -> None:
    if market not in (known := store.names(db)):
        raise HTTPException(
            422,
            f"There is no market {market!r:.60}.{suggestion(market[:60], known)} Choose from: "
            f"{', '.join(known) or 'none so far'}.",
        )


def _check_room(site: Site, db: Transaction, client: str) -> None:
    limits = site.home.settings.server
    if site.is_public and queue.unfinished(db, client) >= limits.most_queued_each:
        message = f"You have {limits.most_queued_each:,} submissions waiting. Let one finish first."
        raise HTTPException(429, message, _SOON)
    if queue.unfinished(db) >= limits.most_queued:
        message = f"The queue is full, with {limits.most_queued:,} submissions. Try again soon."
        raise HTTPException(429, message, _SOON)
