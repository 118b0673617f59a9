"""A home's settings, from its assay.toml."""

import json
import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from assay.factory.refusal import Refusal
from assay.factory.scoring.thresholds import Thresholds

_Usdc = Annotated[int, Field(ge=10, le=10**9)]
_Bps = Annotated[float, Field(ge=0, le=5_000)]
_Times = Annotated[float, Field(ge=1, le=1_000)]


class Wallets(BaseModel):
    """What a vault is given, and how tightly it is held."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    probation_usdc: _Usdc = 1_000
    full_usdc: _Usdc = 10_000
    capital_cap_usdc: _Usdc = 80_000
    most_live: Annotated[int, Field(ge=0)] = 8
    term_days: Annotated[int, Field(ge=1, le=365)] = 30
    turnover_times: _Times = 3.0
    trade_times: _Times = 2.0
    slippage_margin_bps: _Bps = 20.0
    sell_out_margin_bps: _Bps = 100.0
    confidence_bps: _Bps = 100.0


class Model(BaseModel):
    """The language model that `assay forge` asks. Its key is read from the environment alone."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    base_url: str = ""
    name: str = ""
    key_variable: str = "OPENAI_API_KEY"
    # US dollars for a million tokens.
    input_price: Annotated[float, Field(ge=0, le=1e6)] = 0.0
    output_price: Annotated[float, Field(ge=0, le=1e6)] = 0.0
    # One command's budget.
    most_calls: Annotated[int, Field(ge=1)] = 100
    most_usd: Annotated[float, Field(gt=0, le=1e6)] = 1.0
    most_tokens: Annotated[int, Field(ge=1, le=200_000)] = 4_000
    repairs: Annotated[int, Field(ge=0, le=10)] = 2
    retries: Annotated[int, Field(ge=0, le=10)] = 4
    timeout_seconds: Annotated[float, Field(gt=0, le=3_600)] = 180.0

    @property
    def is_priced(self) -> bool:
        return bool(self.input_price or self.output_price)


class Service(BaseModel):
    """How `assay run` keeps a live home."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    poll_seconds: Annotated[float, Field(ge=0.1, le=3_600)] = 30.0
    stale_seconds: Annotated[float, Field(ge=1, le=10**7)] = 120.0
    term_warning_days: Annotated[float, Field(ge=0, le=365)] = 3.0
    webhook_url: str = ""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    gate: Thresholds = Thresholds()
    wallets: Wallets = Wallets()
    model: Model = Model()
    service: Service = Service()


def read(path: Path) -> Settings:
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        return Settings.model_validate(tomllib.loads(text))
    except ValidationError as error:
        mistakes = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
        cause = "; ".join(mistakes)
    except (OSError, ValueError) as error:
        cause = str(error)
    raise Refusal("bad_settings", f"{path}: {cause}. Correct it, or remove it to get the default.")


def template() -> str:
    """A file that changes nothing, and shows every setting with its default."""
    lines = ["# Assay's settings, with their defaults. Remove the # from a line to change one."]
    for section, values in Settings().model_dump().items():
        lines += [
            "",
            f"[{section}]",
            *(f"# {key} = {json.dumps(one)}" for key, one in values.items()),
        ]
    return "\n".join(lines) + "\n"
