"""The ledger as one SQLite file."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event

from assay.registry.errors import RegistryError
from assay.registry.ledger import migrations, watching
from assay.registry.ledger.database import WAIT_SECONDS, Ledger


class SqliteLedger(Ledger):
    """A file that is not there is made, without tables."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, watching.identity(path)
        url = URL.create("sqlite", database=str(path))
        engine = create_engine(url, connect_args={"timeout": WAIT_SECONDS})
        event.listen(engine, "connect", _configure)
        event.listen(engine, "begin", _begin)
        super().__init__(str(path.resolve()), engine, engine.execution_options(writes=True))
        with self.read() as db:
            db.connection()
        self._file = watching.identity(path)

    def watch(self) -> Callable[[], None]:
        return watching.Watch(self._path).check

    @contextmanager
    def snapshot(self) -> Iterator[Callable[[Path], None]]:
        with self._explaining(), file_snapshot(self._path) as save:
            yield save

    @contextmanager
    def _reshaping(self) -> Iterator[Connection]:
        """SQLite alters a table by making it anew, which its foreign keys would forbid."""
        with self._explaining(), self._writer.connect() as connection:
            connection.detach()  # It must not go back to the pool like this.
            connection.connection.cursor().execute("PRAGMA foreign_keys = OFF")
            with connection.begin():
                yield connection
                if broken := connection.exec_driver_sql("PRAGMA foreign_key_check").first():
                    cause = f"a row of {broken[0]} refers to none of {broken[2]}"
                    raise RegistryError("ledger_failed", self._failure(cause))

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        if self._file is not None and watching.identity(self._path) != self._file:
            raise watching.gone(self._path)
        with super()._explaining():
            yield

    def _failure(self, cause: str) -> str:
        return (
            f"The ledger {self._path} cannot be used ({cause}). Check its permissions and the free "
            "space. If it is damaged, go back to a backup with: assay restore FILE --home DIR"
        )


def peek_revision(path: Path) -> str | None:
    """Without changing a byte or making a file, as opening it would. None if it cannot be told."""
    has_log, has_index = (Path(f"{path}-{suffix}").exists() for suffix in ("wal", "shm"))
    if not has_log:
        how = "mode=ro&immutable=1"
    elif has_index:
        how = "mode=ro&readonly_shm=1"
    else:  # Nothing has it open. In exclusive mode, SQLite keeps the log's index in memory.
        how = "mode=ro&vfs=unix-none"
    with suppress(sqlite3.Error), closing(_connect(path, how)) as connection:
        if has_log and not has_index:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        return next((str(one) for (one,) in connection.execute(migrations.REVISION_QUERY)), None)
    return None


@contextmanager
def file_snapshot(path: Path) -> Iterator[Callable[[Path], None]]:
    """Gives a call that copies any SQLite file as it was on entry. Its writers carry on."""
    with _copying(path):
        source = _connect(path, "mode=rw")
    with closing(source):
        with _copying(path):
            source.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
        yield partial(_save, path, source)


def _save(path: Path, source: sqlite3.Connection, to: Path) -> None:
    with _copying(path), closing(sqlite3.connect(to)) as target:
        source.backup(target)
        if (verdict := target.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split()))


@contextmanager
def _copying(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise RegistryError(
            "copy_failed",
            f"{path} cannot be copied ({error}). Check the free space. If the file is damaged, "
            "keep your earlier backups.",
        ) from error


def _connect(path: Path, how: str) -> sqlite3.Connection:
    address = f"{path.resolve().as_uri()}?{how}"
    return sqlite3.connect(address, uri=True, timeout=WAIT_SECONDS, isolation_level=None)


def _configure(connection: Any, _: object) -> None:
    connection.isolation_level = None  # The driver would begin late, and not at all for DDL.
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
