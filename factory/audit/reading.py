"""Turn a stranger's bytes into an export, or refuse them. Nothing here says that it is true."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from assay.factory.audit import limits
from assay.factory.audit.case import Case
from assay.factory.audit.layout import FORMAT, VERSION, Export, whole
from assay.factory.refusal import Refusal
from assay.factory.trading.evidence import Evidence
from assay.sandbox.bars import WEEK

_NO_MARKS = bytes(sorted(set(range(256)) - set(b'",[]{}')))


def load(path: Path) -> bytes:
    """Reading one byte past the limit is enough to have a file refused."""
    try:
        limits.hold("bytes", path.stat().st_size, limits.FILE_BYTES)
        with path.open("rb") as file:
            return file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise Refusal(
            "no_export",
            f"{path} cannot be read ({error.strerror}). Name a file that assay export wrote.",
        ) from None


def read(data: bytes) -> Case:
    limits.hold("bytes", len(data), limits.FILE_BYTES)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise _damaged("it is not text") from None
    export = validate(parse(text, "it"))
    parse(export.evidence, "its evidence")
    try:
        evidence = Evidence.from_text(export.evidence)
    except ValidationError as error:
        raise _damaged(_first_mistake(error, "evidence")) from None
    gate, bars = evidence.thresholds, export.series
    weeks = min(len(bars), int(np.ptp(bars.time)) // WEEK + 2)
    limits.hold("resamples times weeks", gate.resamples * weeks, limits.CELLS)
    limits.hold("stakes times bars", len(gate.bet_sharpes) * len(bars), limits.CELLS)
    return Case(export, evidence)


def parse(text: str, whose: str) -> Any:
    """JSON that is within the limits, and that every parser would read alike."""
    _measure(text)
    try:
        return json.loads(text, object_pairs_hook=_object, parse_constant=_no_constant)
    except Refusal:
        raise
    except ValueError as error:
        raise _damaged(f"{whose} is not whole JSON ({error!s:.100})") from None


def validate(fields: Any) -> Export:
    if not isinstance(fields, dict) or fields.get("format") != FORMAT:
        raise Refusal(
            "not_an_export",
            f'This is not an export: it lacks "format": "{FORMAT}". Make one with: '
            "assay export HASH --out FILE",
        )
    if type(version := whole(fields.get("version"))) is not int:
        raise _damaged("its version is not a whole number")
    if version > VERSION:
        raise Refusal(
            "newer_export",
            f"This export is of version {version!s:.20}, and this Assay reads version {VERSION}. "
            "Upgrade Assay to verify it.",
        )
    limits.hold("bars", _length(fields, "bars"), limits.BARS)
    limits.hold("decisions", _length(fields.get("paper"), "decisions"), limits.BARS)
    limits.hold("receipts", _length(fields.get("vault"), "receipts"), limits.RECEIPTS)
    try:
        return Export.model_validate(fields)
    except ValidationError as error:
        raise _damaged(_first_mistake(error)) from None


def _measure(text: str) -> None:
    """Before any parser sees it: how much it would have to build, and how deep."""
    unescaped = text.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NO_MARKS), np.uint8)
    limits.hold("quotes, commas and brackets", len(marks), limits.MARKS)
    outside = marks[~np.logical_xor.accumulate(marks == ord('"'))]
    opens, closes = (np.isin(outside, list(pair)).view(np.int8) for pair in (b"[{", b"]}"))
    depth = (opens - closes).cumsum(dtype=np.int32).max(initial=0)
    limits.hold("levels of nesting", int(depth), limits.NESTING_DEPTH)
    limits.hold("arrays and objects", int(opens.sum()), limits.CONTAINERS)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    limits.hold("fields in an object", len(pairs), limits.FIELDS_PER_OBJECT)
    if len(fields := dict(pairs)) < len(pairs):
        twice = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise _damaged(f"it gives the field {twice!a:.40} twice")
    return fields


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def _length(part: Any, name: str) -> int:
    rows = part.get(name) if isinstance(part, dict) else None
    return len(rows) if isinstance(rows, list) else 0


def _first_mistake(error: ValidationError, *within: str) -> str:
    first = error.errors(include_input=False)[0]
    place = ascii(".".join(str(step)[:40] for step in (*within, *first["loc"])))[1:-1]
    return f"{place or 'its text'}: {first['msg'].removeprefix('Value error, '):.160}"


def _damaged(cause: str) -> Refusal:
    return Refusal(
        "bad_export",
        f"This is not an export as Assay writes one: {cause}. Ask for the file again, or make "
        "it with: assay export HASH --out FILE",
    )
