"""Save a home as it is at one moment, while other processes work on it.

Whatever changes the chain holds the outbox's lock from before its intent is stored until after
that is settled. So the ledger and the dev chain agree for as long as we hold it, and we hold it
only to begin reading both. Keys and settings are stored before they are used, so they come last.
"""

import sqlite3
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from filelock import FileLock

from assay.factory import settings
from assay.factory.storage import archive, layout
from assay.factory.storage.archive import Manifest
from assay.registry.chain.files import DEV_CHAIN, OUTBOX_LOCK
from assay.registry.ledger import Ledger
from assay.registry.ledger.sqlite import SqliteLedger, file_snapshot
from assay.sandbox.bars import iso

_POLL_SECONDS = 0.005  # A replay's trader lets go of the lock only briefly.


def write(folder: Path, ledger: Ledger, to: Path) -> Manifest:
    """The file is there whole or not at all."""
    with tempfile.TemporaryDirectory(prefix=".assay-", dir=to.parent) as scratch:
        copy, made_at = Path(scratch), iso(int(time.time()))
        _copy_databases(folder, ledger, copy)
        _copy_files(folder, copy)
        manifest = Manifest(
            format=layout.FORMAT,
            made_at=made_at,
            ledger="sqlite" if isinstance(ledger, SqliteLedger) else "postgresql",
            files=archive.digests(copy),
        )
        archive.pack(copy, manifest, to)
    return manifest


def before(change: str, folder: Path, ledger: Ledger) -> Path:
    """Within the home. Another attempt at the same change replaces it."""
    (path := folder / layout.BACKUPS / f"before-{change}.tar.gz").parent.mkdir(0o700, exist_ok=True)
    write(folder, ledger, path)
    return path


def _copy_databases(folder: Path, ledger: Ledger, copy: Path) -> None:
    with ExitStack() as stack:
        with FileLock(folder / OUTBOX_LOCK).acquire(poll_interval=_POLL_SECONDS):
            snapshots = {layout.LEDGER: stack.enter_context(ledger.snapshot())}
            if (folder / DEV_CHAIN).exists():
                snapshots[DEV_CHAIN] = stack.enter_context(file_snapshot(folder / DEV_CHAIN))
        for name, save in snapshots.items():
            save(copy / name)
    if DEV_CHAIN in snapshots and _has_no_tables(copy / DEV_CHAIN):
        (copy / DEV_CHAIN).unlink()  # It was just being made, and will be made again.


def _has_no_tables(path: Path) -> bool:
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None


def _copy_files(folder: Path, copy: Path) -> None:
    """The database's url is left out: a restored home must not use the original's ledger."""
    kept = [path for name in archive.FOLDERS for path in (folder / name).glob("*")]
    kept = [path for path in kept if not path.name.startswith("tmp")]  # A key that is being made.
    for path in filter(Path.is_file, (*kept, folder / layout.TOKEN_FILE)):
        (target := copy / path.relative_to(folder)).parent.mkdir(exist_ok=True)
        target.write_bytes(path.read_bytes())
    text = settings.edited(folder / settings.FILE, "ledger", {"url": None})
    (copy / settings.FILE).write_text(text, encoding="utf-8")
