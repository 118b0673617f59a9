"""One strategy's page, its export, and the runs around its parameters."""

import gzip

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from assay.factory.refusal import Refusal
from assay.factory.reports import subjects
from assay.factory.reports.surroundings import Surroundings
from assay.factory.web.pages import assets, dossier, memory, rendering, wallet
from assay.factory.web.pages.dossier import Dossier
from assay.factory.web.pages.memory import ThisMemory
from assay.factory.web.pages.shelf import NotReady
from assay.factory.web.site import Site, ThisSite
from assay.registry import RegistryError
from assay.registry.ledger import Stage
from assay.sandbox import SourceError

router = APIRouter(prefix="/strategies/{typed}")


@router.get("")
def strategy(request: Request, site: ThisSite, kept: ThisMemory, typed: str) -> Response:
    found = dossier.get(site.home, kept, typed)
    code_hash, page = found.record["code_hash"], request.query_params.get("receipts", "")
    values = {
        "dossier": found,
        "labels": found.record["labels"],
        "has_charts": found.record["stage"] != Stage.REJECTED,
        "wallet": wallet.shown(site.home, kept, code_hash, page),
        "varied": kept.surroundings.peek(found.scored_on),
        "may_vary": _may_vary(site, found),
        "rpc": rendering.public_rpc(request),
    }
    return rendering.respond(request, "strategy.html", values)


@router.post("/surroundings")
def vary(site: ThisSite, kept: ThisMemory, typed: str) -> Response:
    """No view runs a source. This does: once for a hash, and one hash at a time."""
    found = dossier.get(site.home, kept, typed)
    code_hash = found.record["code_hash"]
    if not _may_vary(site, found):
        raise HTTPException(403, "This server runs those only for a strategy that has had a seat.")

    def run() -> tuple[Surroundings | None]:
        with memory.alone(kept.varying, "Another strategy's parameters are being tried."):
            try:
                return (subjects.surroundings_of(site.home, code_hash),)
            except SourceError:
                return (None,)

    try:
        kept.surroundings.get(found.scored_on, None, run, patience=10)
    except NotReady:
        raise HTTPException(503, "The runs are still going. Look again in a minute.") from None
    return RedirectResponse(f"/strategies/{code_hash}#surroundings", 303)


@router.get("/export")
def export(request: Request, site: ThisSite, kept: ThisMemory, typed: str) -> Response:
    from assay.factory.audit import exporting  # It loads web3.

    with site.home.ledger.read() as db:
        row = dossier.find(db, typed)
        key = "export", row.code_hash, memory.strategy_mark(db, row)

    def make() -> bytes:
        with memory.alone(kept.exporting, "Another export is being made."):
            return gzip.compress(exporting.export_bytes(site.home, row.code_hash), 1)

    try:
        packed = kept.documents.get(key, None, make, weigh=len)
    except Refusal as refusal:
        raise HTTPException(404 if refusal.code == "never_seated" else 409, str(refusal)) from None
    except (NotReady, RegistryError):
        raise HTTPException(503, "The export cannot be made just now. Try again later.") from None
    headers = {
        "Content-Disposition": f'attachment; filename="assay-{row.code_hash[:10]}.json"',
        "Vary": "Accept-Encoding",
    }
    if not assets.takes_gzip(request):
        return Response(gzip.decompress(packed), 200, headers, "application/json")
    return Response(packed, 200, headers | {"Content-Encoding": "gzip"}, "application/json")


def _may_vary(site: Site, found: Dossier) -> bool:
    """Seats are few, where pastes are as many as strangers like."""
    return found.is_registered or not (site.is_public or found.record["stage"] == Stage.REJECTED)
