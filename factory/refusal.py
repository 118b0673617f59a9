"""The error for anything that Assay declines to do."""


class Refusal(ValueError):
    """A stable code, and a message with the cause and the remedy."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
