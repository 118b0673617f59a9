"""Post the stored notices to the operator's webhook, in order, until each is accepted."""

import logging
import os
import threading
from contextlib import suppress

import requests
from pydantic import HttpUrl, ValidationError
from sqlalchemy import select

from assay.factory.home import Home
from assay.factory.refusal import Refusal
from assay.registry import RegistryError
from assay.registry.ledger.tables import NoticeRow

VARIABLE = "ASSAY_WEBHOOK_URL"
_TIMEOUT_SECONDS, _LONGEST_WAIT_SECONDS = 5, 300
_log = logging.getLogger(__name__)


def address(home: Home) -> str | None:
    """It often holds a secret, so it is in no log or message."""
    if not (url := (os.environ.get(VARIABLE) or home.settings.service.webhook_url).strip()):
        return None
    try:
        HttpUrl(url)
    except ValidationError:
        message = f"The webhook is not an http URL. Correct {VARIABLE}, or webhook_url."
        raise Refusal("bad_settings", message) from None
    return url


def keep_posting(home: Home, url: str, stop: threading.Event) -> None:
    """Once more after the stop, for what the last bar brought."""
    wait, is_last = 1.0, False
    while not is_last:
        is_last = stop.wait(wait)
        with suppress(RegistryError):  # The trader meets the ledger's trouble too, and reports it.
            wait = 1.0 if _post_all(home, url) else min(2 * wait, _LONGEST_WAIT_SECONDS)


def _post_all(home: Home, url: str) -> bool:
    with home.ledger.read() as db:
        due = db.scalars(select(NoticeRow).filter_by(is_due=True).order_by(NoticeRow.id)).all()
    for notice in due:
        try:
            with requests.post(
                url,
                json={"id": notice.id, **notice.body},
                timeout=_TIMEOUT_SECONDS,
                allow_redirects=False,
                stream=True,
            ) as reply:
                failure = None if reply.status_code < 300 else f"HTTP {reply.status_code}"
        except requests.RequestException as error:
            failure = type(error).__name__
        if failure:
            _log.warning("webhook_failed", extra={"fields": {"id": notice.id, "text": failure}})
            return False
        with home.ledger.write() as db:
            db.get_one(NoticeRow, notice.id).is_due = False
    return True
