"""The ledger in a PostgreSQL database, which one home has claimed."""

from collections.abc import Callable, Container, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError

from assay.registry.errors import RegistryError
from assay.registry.ledger import migrations
from assay.registry.ledger.database import WAIT_SECONDS, Ledger
from assay.registry.ledger.sqlite import SqliteLedger
from assay.registry.ledger.tables import Row

# Writers take turns, as on SQLite. Each statement after this sees all that was committed before.
_TAKE_TURN = (
    f"SET LOCAL lock_timeout = '{WAIT_SECONDS}s'; "
    f"SELECT pg_advisory_xact_lock({int.from_bytes(b'assay')})"
)
_CONNECTING = {"connect_timeout": "10", "application_name": "assay"}
_ROWS_AT_ONCE = 200
_CLAIM = sa.Table(
    "assay_claim",
    sa.MetaData(),
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("folder", sa.Text, nullable=False),
    sa.Column("is_in_force", sa.Boolean, nullable=False),
)


@dataclass(frozen=True)
class Claim:
    """Whose rows these are. Unless it is in force, they are a mere copy. `folder` is for people."""

    holder: str
    folder: str
    is_in_force: bool


class PostgresLedger(Ledger):
    """Once `hold` has been called, it writes only for as long as that claim stands."""

    def __init__(self, url: str) -> None:
        address = _parsed(url)
        engine = sa.create_engine(address, isolation_level="READ COMMITTED", pool_pre_ping=True)
        writer = engine.execution_options()
        sa.event.listen(writer, "begin", self._begin_writing)
        self._held: Claim | None = None
        port = f":{address.port}" if address.port else ""
        name = f"postgresql://{address.host or ''}{port}/{address.database or ''}"
        super().__init__(name, engine.execution_options(isolation_level="REPEATABLE READ"), writer)

    def claim(self) -> Claim | None:
        with self.read() as db:
            return _claim(db.connection())

    def hold(self, claim: Claim) -> None:
        """Make this the claim, whatever it was."""
        if self.claim() != claim:
            with self.write() as db:
                db.execute(_CLAIM.update().values(asdict(claim)))
        self._held = claim

    def require_room(self, holder: str) -> None:
        """Refuse unless it is empty, or has a mere copy of this holder's."""
        with self.read() as db:
            self._require_room(db.connection(), holder)

    def fill(self, claim: Claim, source: Ledger | None) -> None:
        """With the tables, and all rows of a ledger that is up to date. All or nothing."""
        with self._reshaping() as connection:
            self._require_room(connection, claim.holder)
            _reflected(connection, Row.metadata.tables).drop_all(connection)
            for name in (migrations.TABLE, _CLAIM.name):
                connection.exec_driver_sql(f"DROP TABLE IF EXISTS {name}")
            migrations.run(connection)
            _CLAIM.create(connection)
            connection.execute(_CLAIM.insert(), asdict(claim))
            if source is not None:
                with source.read() as db:
                    _copy(_reflected(connection, Row.metadata.tables), db.connection(), connection)

    def watch(self) -> Callable[[], None]:
        def check() -> None:
            with self.read() as db:
                self._require_claim(db.connection())

        return check

    @contextmanager
    def snapshot(self) -> Iterator[Callable[[Path], None]]:
        with self.read() as db:
            revision = migrations.revision_of(db.connection())  # The first query fixes the moment.
            yield partial(_save, db.connection(), str(revision))

    def _begin_writing(self, connection: sa.Connection) -> None:
        connection.exec_driver_sql(_TAKE_TURN)
        self._require_claim(connection)

    def _require_claim(self, connection: sa.Connection) -> None:
        if self._held is None:
            return
        if connection.scalar(sa.select(_CLAIM.c.holder)) != self._held.holder:
            raise RegistryError(
                "ledger_gone",
                f"Another home claimed the ledger {self.name} while it was in use. Carry on there.",
            )

    def _require_room(self, connection: sa.Connection, holder: str) -> None:
        encoding = connection.scalar(sa.text("SHOW server_encoding"))
        if (claim := _claim(connection)) is None:
            found = next((f"a table {one}" for one in sa.inspect(connection).get_table_names()), "")
        else:
            is_own_copy = claim.holder == holder and not claim.is_in_force
            found = "" if is_own_copy else f"the ledger of the home {claim.folder}"
        if encoding not in ("UTF8", "SQL_ASCII"):
            found = f"the encoding {encoding}"
        if found:
            raise RegistryError(
                "ledger_taken",
                f"The database {self.name} has {found}. A home needs an empty one of its own: make "
                "it with `createdb --encoding UTF8 NAME`, and name it as url under [ledger].",
            )

    def _failure(self, cause: str) -> str:
        return (
            f"The ledger {self.name} cannot be used ({cause}). See that PostgreSQL is running, and "
            "check url under [ledger] in assay.toml."
        )


def _parsed(url: str) -> sa.URL:
    """With a second @, a part of the password would be taken for the host, and shown."""
    try:
        address = sa.make_url(url) if url.count("@") <= 1 else None
    except (ArgumentError, ValueError):
        address = None
    if address is None:
        raise RegistryError(
            "bad_settings",
            "The url under [ledger] in assay.toml cannot be read. Write it as "
            "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for an @ in the password.",
        )
    return address.set(
        drivername="postgresql+psycopg",
        host=address.host and unquote(address.host),
        query={**_CONNECTING, **address.query, "client_encoding": "utf8"},
    )


def _claim(connection: sa.Connection) -> Claim | None:
    has_table = sa.inspect(connection).has_table(_CLAIM.name)
    row = connection.execute(_CLAIM.select()).first() if has_table else None
    return None if row is None else Claim(*row)


def _reflected(connection: sa.Connection, names: Container[str]) -> sa.MetaData:
    """Those of these tables that are there, with plain columns: values pass as they are stored."""
    tables = sa.MetaData()
    tables.reflect(connection, only=lambda name, _: name in names)
    return tables


def _save(source: sa.Connection, revision: str, to: Path) -> None:
    with closing(SqliteLedger(to)) as copy, copy.write() as db:
        migrations.run(db.connection(), revision)
        names = set(sa.inspect(db.connection()).get_table_names()) - {migrations.TABLE}
        _copy(_reflected(source, names), source, db.connection())


def _copy(tables: sa.MetaData, source: sa.Connection, target: sa.Connection) -> None:
    for table in tables.sorted_tables:
        target.execute(table.delete())  # A migration may have put a first row there.
        query = table.select().order_by(*table.primary_key)
        rows = source.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)).mappings()
        for some in rows.partitions():
            target.execute(table.insert(), [dict(row) for row in some])
