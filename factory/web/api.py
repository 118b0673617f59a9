"""The routes for programs. None funds, approves, demotes or withdraws."""

import json
from typing import Annotated, cast

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request

from assay import contracts
from assay.factory import networks, records
from assay.factory.submissions import queue
from assay.factory.web import intake, schemas
from assay.factory.web.errors import Json
from assay.factory.web.schemas import answers
from assay.factory.web.site import ThisSite
from assay.registry.chain.node import CHAIN_ID, DevProvider, guests
from assay.registry.chain.node.errors import PARSE_ERROR
from assay.registry.ledger import Stage
from assay.registry.ledger.tables import REGISTRY, ContractRow
from assay.sandbox.baking import MARKET_NAME

_CALL = {"jsonrpc": "2.0", "id": 1, "method": "eth_blockNumber", "params": []}
_RPC_BODY = {"application/json": {"schema": {"type": ["object", "array"]}, "example": _CALL}}

router = APIRouter(default_response_class=Json)


@router.post(
    "/api/submissions", status_code=202, responses=answers({202: schemas.Accepted}, 402, 403, 422)
)
def submit(request: Request, paste: schemas.Paste) -> Json:
    """Queue a source. It is stored before this answers, and judged once."""
    taken = intake.take(request, paste.source, paste.market)
    return Json({"id": taken.id}, 202, {"Location": f"/api/submissions/{taken.id}"} | taken.headers)


@router.get("/api/submissions/{id}", responses=answers({200: schemas.Submission}, 404, 422))
def submission(site: ThisSite, submission_id: Annotated[str, Path(alias="id")]) -> Json:
    """How far a submission has come."""
    if (found := queue.get(site.home, submission_id)) is None:
        raise HTTPException(404, "There is no such submission. Give the id that came with its 202.")
    return Json(found)


@router.get("/api/strategies", responses=answers({200: schemas.Summaries}, 422))
def strategies(
    site: ThisSite,
    stage: Stage | None = None,
    market: Annotated[str | None, Query(pattern=f"^(?:{MARKET_NAME.pattern})$")] = None,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
) -> Json:
    """The strategies, failures included, in the order in which they entered."""
    return Json(records.page(site.home, stage, market, offset, limit))


@router.get("/api/strategies/{hash}", responses=answers({200: schemas.Strategy}, 404, 409, 422))
def strategy(site: ThisSite, typed_hash: Annotated[str, Path(alias="hash")]) -> Json:
    """A strategy's verdict, record and source, by its code hash or the start of that."""
    return Json(records.strategy(site.home, typed_hash))


@router.get("/api/chain", responses=answers({200: schemas.Chain}))
def chain(site: ThisSite) -> Json:
    """What it takes to read the registry without this API."""
    home, network = site.home, networks.network_of(site.home.settings.chain)
    with home.ledger.read() as db:
        row, labels = db.get(ContractRow, REGISTRY), records.home_labels(home, db)
    expected = CHAIN_ID if network.is_dev else network.preset and network.preset.chain_id
    return Json(
        {
            "chain_id": row.chain_id if row else expected,
            "registry": row and row.address,
            "registry_abi": row.abi if row else contracts.load("StrategyRegistry").abi,
            "rpc": "/rpc" if network.is_dev else None,
            "labels": labels,
        }
    )


async def _body(request: Request) -> bytes:
    return await request.body()


@router.post(
    "/rpc",
    responses=answers({}, 403, 404),
    openapi_extra={"requestBody": {"required": True, "content": _RPC_BODY}},
)
def rpc(site: ThisSite, body: Annotated[bytes, Depends(_body)]) -> Json:
    """Ethereum's JSON-RPC for the dev chain. It only reads."""
    if not networks.network_of(site.home.settings.chain).is_dev:
        raise HTTPException(
            404, "This home has no dev chain. Ask a node of the chain that /api/chain names."
        )
    try:
        payload = json.loads(body)
    except (ValueError, RecursionError):
        return Json(guests.failure(PARSE_ERROR, "parse error: send JSON, in UTF-8"))
    return Json(cast(DevProvider, site.home.chain.web3.provider).handle_guest(payload))


@router.get("/healthz", responses=answers({}))
async def health() -> Json:
    """The server is up."""
    return Json({"ok": True})
