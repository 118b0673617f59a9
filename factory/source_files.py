"""Read a strategy's file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from assay.factory.refusal import Refusal
from assay.sandbox import SourceError, identity, limits


def read_source(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return identity.decode(file.read(limits.SOURCE_BYTES + 1))
    except FileNotFoundError:
        raise Refusal("no_such_file", f"{path}: There is no such file. Check the path.") from None
    except OSError as error:
        message = f"{path}: It cannot be read ({error.strerror}). Give a strategy's Python file."
        raise Refusal("unreadable_file", message) from None


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Where several files are run, a problem says which of them it is in."""
    try:
        yield
    except SourceError as error:
        named = (replace(one, message=f"{path}: {one.message}") for one in error.problems)
        raise SourceError(named, error.source) from None
