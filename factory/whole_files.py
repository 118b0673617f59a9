"""Write a file whole or not at all, for its owner's eyes alone."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """What was there stays until the new file, of mode 0600, is on the disk."""
    path = path.resolve()  # A link stays a link.
    handle, draft = tempfile.mkstemp(prefix=".assay-", suffix=".part", dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            yield file
            file.flush()
            os.fsync(handle)
        Path(draft).replace(path)
        sync(path.parent)
    finally:
        Path(draft).unlink(missing_ok=True)


def write(path: Path, data: bytes) -> None:
    with writing(path) as file:
        file.write(data)


def sync(folder: Path) -> None:
    """Have the folder's names outlast a power cut."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
