"""Who may open or rearrange a home. These locks make no file, and end with their process."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from assay.factory.refusal import Refusal
from assay.factory.storage.layout import MARKER


@contextmanager
def at_the_door(folder: Path) -> Iterator[None]:
    """One process at a time opens a home, or restores into it. A missing folder is made."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handle = os.open(folder, os.O_RDONLY)
    except OSError as error:
        message = f"{folder} cannot be a home ({error.strerror}). Name a folder with --home."
        raise Refusal("bad_home", message) from None
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


@contextmanager
def inside(folder: Path) -> Iterator[None]:
    """Enter this at the door, and stay for as long as the home is open."""
    with (folder / MARKER).open("rb") as marker:
        fcntl.flock(marker, fcntl.LOCK_SH)
        yield


def require_nobody_inside(folder: Path, what: str) -> None:
    """At the door, where nobody can come in meanwhile."""
    with (folder / MARKER).open("rb") as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(
                "home_busy",
                f"{what}, and another process has {folder} open. Nothing was changed. Stop "
                "`assay run`, `assay serve` and any other command on it, and try again.",
            ) from None
