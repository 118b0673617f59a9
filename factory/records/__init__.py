"""What the ledger holds, as the plain values that commands and pages show."""

from assay.factory.records.of_home import home_labels, market, markets, status
from assay.factory.records.of_strategy import strategy
from assay.factory.records.record import Record
from assay.factory.records.summaries import page, strategies, summary
from assay.factory.records.timeline import events_after, last_event_id, model_calls

__all__ = [
    "Record",
    "events_after",
    "home_labels",
    "last_event_id",
    "market",
    "markets",
    "model_calls",
    "page",
    "status",
    "strategies",
    "strategy",
    "summary",
]
