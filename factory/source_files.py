"""Read a strategy's file."""

from pathlib import Path

from assay.factory.refusal import Refusal
from assay.sandbox import identity, limits


def read_source(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return identity.decode(file.read(limits.SOURCE_BYTES + 1))
    except FileNotFoundError:
        raise Refusal("no_such_file", f"{path}: There is no such file. Check the path.") from None
    except OSError as error:
        message = f"{path}: It cannot be read ({error.strerror}). Give a strategy's Python file."
        raise Refusal("unreadable_file", message) from None
