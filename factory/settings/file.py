"""Read, begin and change a home's assay.toml."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError

from assay.factory import whole_files
from assay.factory.refusal import Refusal
from assay.factory.settings import mistakes
from assay.factory.settings.sections import ChainSettings, MarketOnChain, Settings
from assay.sandbox.problems import printable

FILE = "assay.toml"


def read(path: Path) -> Settings:
    """A file that is not there gives the defaults."""
    try:
        return Settings.model_validate(tomllib.loads(text := text_of(path)))
    except ValidationError as error:
        raise _refusal(path, mistakes.in_words(error)) from None
    except tomllib.TOMLDecodeError as error:
        last_line = f"at line {len(text.splitlines())}, the last"
        raise _refusal(path, f"{error}.".replace("at end of document", last_line)) from None


def text_of(path: Path) -> str:
    """As editors save it: UTF-8 with or without a mark, or UTF-16, and with any line ends."""
    try:
        data = path.read_bytes() if path.exists() else b""
        return re.sub("\r\n?", "\n", data.decode(json.detect_encoding(data)))
    except OSError as error:
        raise _refusal(path, f"It cannot be read ({error.strerror}).") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise _refusal(path, f"It is not UTF-8 (at line {line}).") from None


def edited(path: Path, section: str, changes: Mapping[str, object]) -> str:
    """The file's text, comments and all, with these keys set. `None` takes one out."""
    import tomlkit

    text = text_of(path)
    for key in (key for key, value in changes.items() if value is not None):
        text = re.sub(f"^# {key} = .*\n", "", text, flags=re.MULTILINE)  # The template's line.
    document = tomlkit.parse(text)
    table = document.setdefault(section, tomlkit.table())
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value
    return tomlkit.dumps(document)


def store(path: Path, section: str, changes: Mapping[str, object]) -> None:
    whole_files.write(path, edited(path, section, changes).encode())


def changed(chain: ChainSettings, changes: dict[str, str]) -> ChainSettings:
    """By a command's options."""
    try:
        return ChainSettings.model_validate(chain.model_dump() | changes)
    except ValidationError as error:
        raise Refusal("bad_option", f"{mistakes.in_words(error)} Correct the option.") from None


def template() -> str:
    """A file that changes nothing, and shows every setting with its default."""
    lines = ["# Assay's settings, with their defaults. Remove the # from a line to change one."]
    for section, values in Settings().model_dump().items():
        lines += ["", f"[{section}]", *_commented(values)]
    lines += ["", f"# [{mistakes.MARKET_SECTION}]", *_commented(MarketOnChain().model_dump())]
    return "\n".join(lines) + "\n"


def _commented(values: Mapping[str, object]) -> list[str]:
    return [f"# {key} = {json.dumps(one)}" for key, one in values.items() if one != {}]


def _refusal(path: Path, cause: str) -> Refusal:
    remedy = "Correct it, or take it out to get the default."
    return Refusal("bad_settings", printable(f"{path}: {cause} {remedy}"))
