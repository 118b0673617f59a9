"""Notice that the ledger's file is no longer the one that was opened."""

import secrets
import sqlite3
from contextlib import closing
from pathlib import Path

from assay.registry.errors import RegistryError


def identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def gone(path: Path) -> RegistryError:
    what = "replaced" if path.exists() else "deleted or moved"
    return RegistryError(
        "ledger_gone",
        f"The ledger {path} was {what} while it was in use. Restore the whole home while nothing "
        "runs on it, and start again.",
    )


class Watch:
    """Sees a file copied over the ledger too: another home's, or an older copy of its own.

    The file's header holds a number for the home, and a count that each new watch raises.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, identity(path)
        self._seen = (0, 0)
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            home, count = _stamp(connection)
            connection.execute(
                f"PRAGMA application_id = {home or 1 + secrets.randbelow(2**31 - 1)}"
            )
            connection.execute(f"PRAGMA user_version = {count + 1}")
            connection.execute("COMMIT")
            connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
        self.check()

    def check(self) -> None:
        """The file itself is read, since open connections would answer from their caches."""
        if identity(self._path) != self._file:
            raise gone(self._path)
        try:
            address = f"{self._path.resolve().as_uri()}?mode=ro&immutable=1"
            with closing(sqlite3.connect(address, uri=True)) as connection:
                connection.execute("PRAGMA writable_schema = ON")  # Pages may be on their way.
                home, count = _stamp(connection)
        except sqlite3.DatabaseError:
            raise gone(self._path) from None
        if self._seen[0] not in (0, home) or count < self._seen[1]:
            raise gone(self._path)
        self._seen = home, count


def _stamp(connection: sqlite3.Connection) -> tuple[int, int]:
    (home,), (count,) = (
        connection.execute(f"PRAGMA {name}").fetchone()
        for name in ("application_id", "user_version")
    )
    return home, count
