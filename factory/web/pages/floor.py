"""The factory floor."""

from collections.abc import Callable, Hashable
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request, Response

from assay.factory import records
from assay.factory.web.pages import archive, listing, memory, overview, paging, rendering
from assay.factory.web.pages.memory import ThisMemory
from assay.factory.web.pages.shelf import NotReady
from assay.factory.web.site import ThisSite

router = APIRouter()
NICHES = 10
_PATIENCE_SECONDS = 0.3


@router.get("/")
def floor(request: Request, site: ThisSite, kept: ThisMemory) -> Response:
    home, query = site.home, request.query_params
    with home.ledger.read() as db:
        markets = rendering.labels_by_market(home, rendering.markets(db))
        asked = listing.wanted(query, markets)
        page, rows = listing.strategies(db, asked, query.get("page", ""))
        events, seats = memory.last_event(db), memory.seats_mark(db)
        values = {
            "labels": records.home_labels(home, db),
            "now": home.now(db),
            "post_mortems": overview.post_mortems(db),
        }

    def if_ready(name: str, mark: Hashable, make: Callable[[], Any]) -> Any:
        try:
            return kept.floor.get(name, mark, make, patience=_PATIENCE_SECONDS)
        except NotReady:
            return None

    lab = if_ready(
        "archive", (events, seats), lambda: archive.caught_up(home, kept.floor.peek("archive"))
    )
    elites = lab.ranked if lab else []
    niches = paging.page(query.get("niches", ""), NICHES, len(elites))
    values |= {
        "funnel": kept.floor.get("funnel", events, lambda: overview.funnel(home)),
        "seats": if_ready("seats", seats, lambda: overview.seats(home)),
        "limits": home.settings.gate,
        "markets": markets,
        "asked": asdict(asked),
        "page": page,
        "rows": rows,
        "archive": lab,
        "niches": niches,
        "elites": elites[niches.start : niches.stop],
    }
    return rendering.respond(request, "floor.html", values)
