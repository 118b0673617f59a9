"""The dev chain as a web3 provider."""

import json
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

from web3.providers import JSONBaseProvider
from web3.types import RPCEndpoint, RPCResponse

from assay.registry.chain.node import guests
from assay.registry.chain.node.chain import Chain
from assay.registry.chain.node.dispatch import Response, dispatch


class DevProvider(JSONBaseProvider):
    """A chain in the file at `path`, shared with every process and thread that opens it.

    `clock` gives Unix seconds. A block takes its time from it, unless that is before the block's
    parent. `genesis` maps addresses to wei, and is read only when the file is first made.
    """

    # Otherwise a contract's revert could make web3 fetch any URL (EIP-3668).
    global_ccip_read_enabled = False

    def __init__(self, path: Path, *, clock: Callable[[], int], genesis: Mapping[str, int]) -> None:
        super().__init__()
        self._chain = Chain(path, clock, genesis)
        self._lock = threading.Lock()

    def handle(self, payload: object) -> Response | list[Response]:
        """Answer a decoded JSON-RPC request or batch of Assay's own."""
        with self._lock:
            return dispatch(self._chain, payload)

    def handle_guest(self, payload: object) -> Response | list[Response]:
        """As `handle`, for anyone at all: it only reads, and within bounds."""
        return guests.answer(self._chain, self._lock, payload)

    def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        # Going through JSON means that the node sees just what a remote one would.
        return cast(RPCResponse, self.handle(json.loads(self.encode_rpc_request(method, params))))

    def make_batch_request(self, requests: list[tuple[RPCEndpoint, Any]]) -> list[RPCResponse]:
        return [self.make_request(method, params) for method, params in requests]

    def close(self) -> None:
        with self._lock:
            self._chain.store.close()
