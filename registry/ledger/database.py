"""Open the ledger, bring its tables up to date, and hand out transactions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, inspect, text
from sqlalchemy.exc import DatabaseError, IntegrityError
from sqlalchemy.orm import Session as Transaction

from assay.registry.errors import RegistryError
from assay.registry.ledger import watching

__all__ = ["REVISION", "Ledger", "Transaction"]

# The latest migration. Knowing it saves loading Alembic when there is nothing to do.
REVISION = "0001"
_WAIT_SECONDS = 60


class Ledger:
    """Many processes may read and write at once. Rows stay readable after their transaction."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: tuple[int, int] | None = None
        url = URL.create("sqlite", database=str(path))
        self._engine = create_engine(url, connect_args={"timeout": _WAIT_SECONDS})
        event.listen(self._engine, "connect", _configure)
        event.listen(self._engine, "begin", _begin)
        self._writer = self._engine.execution_options(writes=True)
        with self.read() as db:
            current = _revision(db.connection()) == REVISION
        self._file = watching.identity(path)
        if not current:
            with self.write() as db:
                _migrate(db.connection())

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._explaining(), Transaction(self._engine) as db:
            yield db

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """All or nothing, and alone: what it reads cannot change before it commits."""
        with (
            self._explaining(),
            Transaction(self._writer, expire_on_commit=False) as db,
            db.begin(),
        ):
            yield db

    def watch(self) -> Callable[[], None]:
        """For a process that runs for long: a check that raises once the file has been replaced."""
        return watching.Watch(self._path).check

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        if self._file is not None and watching.identity(self._path) != self._file:
            raise watching.gone(self._path)
        try:
            yield
        except IntegrityError:
            raise
        except DatabaseError as error:
            raise RegistryError(
                "ledger_failed",
                f"The ledger {self._path} cannot be used ({error.orig}). Check its permissions and "
                "the free space; restore it if it is damaged.",
            ) from error


def _configure(connection: Any, _: object) -> None:
    connection.isolation_level = None  # The driver would begin late, and not at all for DDL.
    for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    writes = connection.get_execution_options().get("writes")
    connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def _migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    if (_revision(connection) or "") > REVISION:
        raise RegistryError(
            "newer_ledger", "A newer Assay wrote this home. Upgrade Assay to open it."
        )
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "assay.registry.ledger:migrations")
    command.upgrade(config, "head")
