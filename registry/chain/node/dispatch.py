"""JSON-RPC 2.0 envelopes: decoded JSON in, JSON-ready values out, and no exceptions."""

import inspect
import logging
from collections.abc import Callable
from typing import Any

from assay.registry.chain.node.chain import Chain
from assay.registry.chain.node.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    METHOD_NOT_FOUND,
    RpcError,
)
from assay.registry.chain.node.methods import METHODS

Response = dict[str, Any]
# Given a method's name and arguments, it raises or gives the arguments to use.
Screen = Callable[[str, list[Any]], list[Any]]

_SIGNATURES = {name: inspect.signature(method) for name, method in METHODS.items()}
_logger = logging.getLogger(__name__)


def dispatch(chain: Chain, payload: object) -> Response | list[Response]:
    if isinstance(payload, list) and payload:
        return [respond(chain, request) for request in payload]
    return respond(chain, payload)


def respond(chain: Chain, request: object, screen: Screen = lambda _, given: given) -> Response:
    envelope = {"jsonrpc": "2.0", "id": request.get("id") if isinstance(request, dict) else None}
    try:
        return {**envelope, "result": _run(chain, request, screen)}
    except RpcError as error:
        detail = {} if error.data is None else {"data": error.data}
        return {**envelope, "error": {"code": error.code, "message": str(error), **detail}}
    except Exception as error:
        _logger.exception("The dev chain failed to answer a request.")
        message = f"internal error: {type(error).__name__}: {error}"
        return {**envelope, "error": {"code": INTERNAL_ERROR, "message": message}}


def _run(chain: Chain, request: object, screen: Screen) -> object:
    if not isinstance(request, dict) or not isinstance(name := request.get("method"), str):
        raise RpcError("invalid request", INVALID_REQUEST)
    if name not in METHODS:
        raise RpcError(f"the method {name} does not exist/is not available", METHOD_NOT_FOUND)
    arguments = [] if request.get("params") is None else request["params"]
    if not isinstance(arguments, list):
        raise RpcError("non-array args", INVALID_PARAMS)
    try:
        _SIGNATURES[name].bind(chain, *arguments)
    except TypeError as error:
        raise RpcError(f"invalid arguments for {name}: {error}", INVALID_PARAMS) from error
    return METHODS[name](chain, *screen(name, arguments))
