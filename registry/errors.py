"""The error for anything that the ledger or the chain declines or fails to do."""


class RegistryError(Exception):
    """A stable code, and a message with the cause and the remedy."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
