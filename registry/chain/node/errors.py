"""JSON-RPC errors, with the codes that geth uses."""

REVERTED = 3
REFUSED = -32000
LIMIT_EXCEEDED = -32005
PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603


class RpcError(Exception):
    def __init__(self, message: str, code: int = REFUSED, data: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data
