"""Back a home up to one file, and make a home from such a file."""

import time
from itertools import count
from pathlib import Path
from typing import Any

from assay.factory import records
from assay.factory.home import Home
from assay.factory.refusal import Refusal
from assay.factory.storage import backup, restore
from assay.factory.storage.archive import Manifest

Record = dict[str, Any]

_HOLDS_KEYS = (
    "The file holds the home's keys and is not encrypted, so its mode is 0600: only you can read "
    "it. Keep it as safe as the keys, and away from this disk."
)
_WAS_IN_POSTGRES = (
    "The ledger was in PostgreSQL, and is now in the home, in SQLite. To move it again, name an "
    "empty database as url under [ledger] in assay.toml."
)
_ON_A_REAL_CHAIN = (
    "This home's chain has gone on since the backup. Stop the original for good, and then run "
    "`assay run`: it records the trades made since from the chain, and repeats none. Seats and "
    "vaults opened since are not restored: compare `assay list` with `assay registry list`."
)


def save(home: Home, to: Path) -> Record:
    """`to` is a new file, or a folder in which the file is named for the time."""
    path = _new_name(to) if to.is_dir() else to
    if path.exists() and (not path.is_file() or path.stat().st_size):
        raise Refusal("bad_option", f"{path} exists, and a backup replaces nothing. Name another.")
    try:
        manifest = backup.write(home.folder, home.ledger, path)
    except OSError as error:
        raise Refusal(
            "write_failed",
            f"The backup {path} cannot be written ({error.strerror}). Check that its folder "
            "exists and has room, and that you may write there and read the home.",
        ) from None
    return _summary(home, path, manifest, [_HOLDS_KEYS])


def load(path: Path, folder: Path) -> Record:
    manifest = restore.into(folder, path, _prepare)
    with Home(folder) as home:
        notes = [_WAS_IN_POSTGRES] * (manifest.ledger == "postgresql")
        notes += [_ON_A_REAL_CHAIN] * (not home.settings.chain.is_dev)
        return _summary(home, path, manifest, notes)


def _prepare(draft: Path) -> None:
    """Opening it shows that this release can, and migrates it if it is older."""
    with Home(draft) as home:
        if not home.settings.chain.is_dev:
            from assay.factory.trading import recovery  # It loads web3.

            recovery.begin(home)


def _new_name(folder: Path) -> Path:
    stem = time.strftime("assay-backup-%Y%m%dT%H%M%SZ", time.gmtime())
    paths = (folder / f"{stem}{f'_{n}' * (n > 1)}.tar.gz" for n in count(1))
    return next(path for path in paths if not path.exists())


def _summary(home: Home, path: Path, manifest: Manifest, notes: list[str]) -> Record:
    with home.ledger.read() as db:
        labels = records.home_labels(home, db)
    return {
        "ok": True,
        "file": str(path.resolve()),
        "bytes": path.stat().st_size,
        "home": str(home.folder.resolve()),
        "format": manifest.format,
        "made_at": manifest.made_at,
        "files": list(manifest.files),
        "labels": labels,
        "notes": notes,
    }
