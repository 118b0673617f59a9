"""The revisions of the ledger's tables. Alembic is loaded only when one has to be run."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from assay.registry.errors import RegistryError

FOLDER = Path(__file__).parent
TABLE = "alembic_version"
REVISION_QUERY = f"SELECT version_num FROM {TABLE}"


def known() -> list[str]:
    """The oldest first. A revision's file starts with its number."""
    return sorted(path.name.partition("_")[0] for path in FOLDER.glob("versions/[0-9]*.py"))


def latest() -> str:
    return known()[-1]


def revision_of(connection: Connection) -> str | None:
    has_table = inspect(connection).has_table(TABLE)
    revision: str | None = connection.scalar(text(REVISION_QUERY)) if has_table else None
    return revision


def refuse_newer(revision: str | None, ledger_name: str) -> None:
    if revision not in (None, *known()):
        raise RegistryError(
            "newer_format",
            f"A newer Assay wrote the ledger {ledger_name}: it is at revision {revision!r:.40}, "
            f"and this Assay knows up to {latest()!r}. Nothing was changed. Upgrade Assay.",
        )


def run(connection: Connection, revision: str = "head") -> None:
    """Within the connection's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, revision)
