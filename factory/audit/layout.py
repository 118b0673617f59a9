"""The export's format. Files outlive releases: any change here needs a new `VERSION`."""

import json
import re
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    Strict,
)

from assay.factory.audit import limits
from assay.sandbox import Bars
from assay.sandbox.bars import iso
from assay.sandbox.limits import SOURCE_BYTES

FORMAT, VERSION = "assay-export", 1

_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.0+)?(Z|[+-]\d\d:?\d\d)", re.ASCII)
_EARLIEST = datetime(limits.FIRST_YEAR, 1, 1, tzinfo=UTC)
_TOO_LATE = datetime(limits.LAST_YEAR + 1, 1, 1, tzinfo=UTC)


def whole(value: Any) -> Any:
    """JSON does not tell 1.0 from 1."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _seconds(text: object) -> int:
    if not isinstance(text, str) or not _TIME.fullmatch(text):
        raise ValueError("a time is written as 2024-03-01T00:00:00Z")
    if not _EARLIEST <= (moment := datetime.fromisoformat(text)) < _TOO_LATE:
        raise ValueError(f"a time must lie in {limits.FIRST_YEAR} to {limits.LAST_YEAR}")
    return int(moment.timestamp())


def _since_1970(seconds: int) -> int:
    if seconds < 0:
        raise ValueError("a chain knows no time before 1970")
    return seconds


def _hex(size: int, digits: str = "0-9a-f") -> Any:
    return Field(pattern=f"^0x[{digits}]{{{2 * size}}}$")


# ISO 8601 in the file, and seconds since 1970 once it is read.
Time = Annotated[int, BeforeValidator(_seconds), PlainSerializer(iso)]
ChainTime = Annotated[Time, AfterValidator(_since_1970)]
Hash = Annotated[str, _hex(32)]
Signature = Annotated[str, _hex(65)]
Address = Annotated[str, _hex(20, "0-9a-fA-F")]
# Text, since many readers of JSON would round so large a number.
Amount = Annotated[str, Field(pattern="^(0|[1-9][0-9]{0,77})$")]
Count = Annotated[int, Field(ge=0, lt=2**53), BeforeValidator(whole)]
Name = Annotated[str, Field(max_length=64)]
Text = Annotated[str, Field(max_length=4_096)]
Target = Annotated[float, Field(ge=0, le=1)]
# A bar's opening, and its open, high, low, close and volume.
Bar = Annotated[tuple[Time, float, float, float, float, float], Strict(False)]
Decision = Annotated[tuple[Time, Target], Strict(False)]

_ROWS = Field(fail_fast=True)


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Registration(Part):
    chain_id: Count
    registry: Address
    registrar: Address
    time: ChainTime


class Standing(Part):
    bars: Count
    fills: Count
    equity: float
    e_value: float
    active_weeks: Count
    drawdown: float


class Paper(Part):
    """`decisions` are the target in force at the first forward bar's open, and each change."""

    standing: Standing
    # The exact text whose hash went on chain when it passed the forward gate.
    forward_evidence: Text | None
    decisions: Annotated[list[Decision], _ROWS]


class Demotion(Part):
    rule: Name
    post_mortem: Text


class Swap(Part):
    buy: bool
    amount_in: Amount
    amount_out: Amount
    value: Amount
    shortfall: Amount


class Receipt(Part):
    """The trading key's signature covers the fields before `digest`."""

    bar: ChainTime
    bars_digest: Hash
    target: Target
    kind: Annotated[str, Field(pattern="^(decision|catch_up|superseded|refused|sell_out)$")]
    transaction: Hash | None
    previous: Hash | None
    digest: Hash
    signature: Signature
    swap: Swap | None
    refusal: Name | None


class Vault(Part):
    """Its first term opened after `first_bar`. `last_digest` is that of the last receipt."""

    address: Address
    trader: Address
    first_bar: ChainTime | None
    last_digest: Hash | None
    receipts: Annotated[list[Receipt], _ROWS]


class Export(Part):
    """`thresholds` and `trials` repeat the evidence, which is the exact text that was hashed."""

    format: Literal["assay-export"]
    version: Annotated[Literal[1], BeforeValidator(whole)]
    labels: Annotated[list[Name], _ROWS, Field(max_length=16)]
    exported_at: ChainTime
    code_hash: Hash
    stage: Annotated[str, Field(pattern="^(paper|ready|live|demoted)$")]
    source: Annotated[str, Field(max_length=2 * SOURCE_BYTES)]
    trials: Count
    thresholds: dict[Name, float | int | Annotated[list[float], _ROWS, Field(max_length=1_000)]]
    evidence: Annotated[str, Field(max_length=limits.EVIDENCE_CHARS)]
    evidence_hash: Hash
    registration: Registration
    demotion: Demotion | None
    seal: Signature
    paper: Paper
    vault: Vault | None
    bar_seconds: Annotated[int, Field(ge=1, le=10**9), BeforeValidator(whole)]
    bars_digest: Hash
    bars: Annotated[list[Bar], _ROWS, Field(min_length=1)]

    @cached_property
    def series(self) -> Bars:
        time, opens, high, low, close, volume = np.array(self.bars).T.copy()
        return Bars(time.astype(np.int64), opens, high, low, close, volume, self.bar_seconds)

    @property
    def receipts(self) -> list[Receipt]:
        return self.vault.receipts if self.vault else []

    def to_bytes(self) -> bytes:
        """ASCII, with a line for each bar, decision and receipt."""
        return (_lines(self.model_dump(), "") + "\n").encode()


def _lines(value: Any, indent: str) -> str:
    inner = indent + " "
    if isinstance(value, dict):
        fields = (f"{inner}{json.dumps(key)}: {_lines(one, inner)}" for key, one in value.items())
        return "{\n" + ",\n".join(fields) + f"\n{indent}}}"
    if isinstance(value, list) and value and isinstance(value[0], tuple | dict):
        return "[\n" + ",\n".join(inner + json.dumps(row) for row in value) + f"\n{indent}]"
    return json.dumps(value)
