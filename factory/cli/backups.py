"""The commands that keep a home for good: backup and restore."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from assay.factory.cli.frame import Answer, HomeOption, folder


def backup(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="A new file, or a folder. Default: this folder."),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The same as FILE.")] = None,
    home: HomeOption = None,
) -> Answer:
    """Save the home, keys and all, in one file. The trader and the server may keep running."""
    from assay.factory import backups
    from assay.factory.home import Home

    if file and out:
        raise typer.BadParameter("Give FILE or --out, and not both.")
    with Home.existing(folder(home), "home to back up") as opened:
        saved = backups.save(opened, (file or out or Path()).expanduser())
    return Answer(saved, partial(_show, "Backed up"))


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file from `assay backup`.")],
    home: HomeOption = None,
) -> Answer:
    """Make a home from a backup, in a folder that is new or empty."""
    from assay.factory import backups

    return Answer(backups.load(file.expanduser(), folder(home)), partial(_show, "Restored"))


def _show(verb: str, value: dict[str, Any]) -> None:
    from assay.factory.cli import display

    display.say(display.labelled(f"{verb} {value['home']}", value["labels"]), "bold")
    display.pairs({"File": f"{value['file']} ({value['bytes']:,} bytes)", "Made": value["made_at"]})
    for note in value["notes"]:
        display.say(f"\n{note}", "yellow")
