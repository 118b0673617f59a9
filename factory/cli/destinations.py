"""Files that a command is asked to write. They are checked before any work is done."""

from pathlib import Path

from assay.factory.refusal import Refusal


def check(outputs: dict[str, Path | None], *inputs: Path) -> None:
    """`outputs` are by flag. None may be an input, or another output."""
    taken = {one.resolve() for one in inputs}
    for flag, path in outputs.items():
        if path is None:
            continue
        if path.resolve() in taken:
            raise Refusal("bad_option", f"{flag} would overwrite {path}. Name another file.")
        if path.is_dir() or not path.parent.is_dir():
            raise Refusal(
                "bad_option", f"{flag} cannot write {path}. Name a file in an existing folder."
            )
        taken.add(path.resolve())
