"""Transactions on the ledger, whichever database holds it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import Connection, Engine, event
from sqlalchemy.exc import DBAPIError, IntegrityError
from sqlalchemy.orm import Session

from assay.registry.errors import RegistryError
from assay.registry.ledger import migrations
from assay.registry.ledger.tables.base import number_new_rows

# How long a writer waits for its turn.
WAIT_SECONDS = 60


class Transaction(Session):
    """Its rows stay readable after it has ended."""


event.listen(Transaction, "before_flush", number_new_rows)


class Ledger(ABC):
    """Many processes may read and write at once. `name` says where it is, without any secret."""

    def __init__(self, name: str, reader: Engine, writer: Engine) -> None:
        self.name, self._reader, self._writer = name, reader, writer

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """All that it reads is of one moment, and it keeps no writer waiting."""
        with self._explaining(), Transaction(self._reader) as db:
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

    def revision(self) -> str | None:
        """The last migration that it has had."""
        with self.read() as db:
            return migrations.revision_of(db.connection())

    def migrate(self) -> None:
        """Make the tables, or bring them up to date. All or nothing."""
        with self._reshaping() as connection:
            migrations.run(connection)

    def close(self) -> None:
        self._reader.dispose()

    @abstractmethod
    def watch(self) -> Callable[[], None]:
        """For a process that runs for long: a check that raises once the ledger is another."""

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[Callable[[Path], None]]:
        """Gives a call that writes the ledger, as it was on entry, to a new SQLite file."""

    @abstractmethod
    def _failure(self, cause: str) -> str:
        """What to tell the user when the database gives this error."""

    @contextmanager
    def _reshaping(self) -> Iterator[Connection]:
        with self.write() as db:
            yield db.connection()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]
            raise RegistryError("ledger_failed", self._failure(cause)) from error
