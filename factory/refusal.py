"""The error for anything that Assay declines to do."""

from collections.abc import Iterator
from contextlib import contextmanager


class Refusal(ValueError):
    """A stable code, and a message with the cause and the remedy."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


@contextmanager
def missing_extra(extra: str, need: str) -> Iterator[None]:
    """Around the import of an optional dependency."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Refusal(
            "missing_extra",
            f"{need} needs the package {error.name}, which is not installed. In Assay's folder, "
            f'run: pip install ".[{extra}]"',
        ) from None
