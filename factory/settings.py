"""A home's settings, from its assay.toml."""

import ipaddress
import json
import re
import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from assay.factory.refusal import Refusal
from assay.factory.scoring.thresholds import Thresholds

TEST_CASH = "test"


def _checked_address(text: str) -> str:
    """Capitals are a checksum, which catches a slip of the hand."""
    if not text:
        return text
    from eth_utils.address import is_checksum_address, is_checksum_formatted_address

    if not re.fullmatch("0x[0-9a-fA-F]{40}", text) or not int(text, 16):
        raise ValueError("an address is 0x and 40 hex digits, not all zero")
    if is_checksum_formatted_address(text) and not is_checksum_address(text):
        raise ValueError("the address's capitals do not match its checksum, so it is mistyped")
    return text


def _checked_token(text: str) -> str:
    return text if re.fullmatch("[A-Za-z]{1,16}", text) else _checked_address(text)


def _checked_url(text: str) -> str:
    if not re.fullmatch(r"(https?://\S+)?", text):
        raise ValueError("it must start with http:// or https://")
    return text


def _checked_host(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?", text):
        raise ValueError("give a name alone, such as assay.example.org, with no scheme or port")
    return text.lower()


def _checked_network(text: str) -> str:
    return str(ipaddress.ip_network(text))


_Address = Annotated[str, AfterValidator(_checked_address)]
# An address, or a name that the preset knows.
_Token = Annotated[str, AfterValidator(_checked_token)]
_PriceId = Annotated[
    str,
    Field(pattern="^((0x)?[0-9a-fA-F]{64})?$"),
    AfterValidator(lambda text: text and "0x" + text.removeprefix("0x").lower()),
]
_Url = Annotated[str, AfterValidator(_checked_url)]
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
    term_warning_days: Annotated[float, Field(ge=0, le=365)] = 7.0
    webhook_url: str = ""


class Server(BaseModel):
    """How `assay serve` shares the machine."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    workers: Annotated[int, Field(ge=2, le=12)] = 3
    most_queued: Annotated[int, Field(ge=1, le=100_000)] = 1_000
    most_connections: Annotated[int, Field(ge=8)] = 512
    patience_seconds: Annotated[float, Field(ge=0.1, le=3_600)] = 15.0
    upload_megabytes: Annotated[int, Field(ge=1, le=1_000)] = 32
    # The rest count only with --public. The limits are one client's.
    hosts: tuple[Annotated[str, AfterValidator(_checked_host)], ...] = ()
    proxies: tuple[Annotated[str, AfterValidator(_checked_network)], ...] = ()
    requests_per_minute: Annotated[int, Field(ge=1)] = 600
    pastes_per_minute: Annotated[int, Field(ge=1)] = 20
    most_queued_each: Annotated[int, Field(ge=1)] = 20
    most_connections_each: Annotated[int, Field(ge=1)] = 64


class Meter(BaseModel):
    """What a run costs, in US dollars."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    on: bool = False
    backtest_usd: Annotated[float, Field(ge=0.000001, le=1_000)] = 0.05
    model_call_usd: Annotated[float, Field(ge=0.000001, le=1_000)] = 0.01
    test_credit_usd: Annotated[float, Field(ge=0, le=1_000)] = 1.0


class MarketOnChain(BaseModel):
    """Where a market's vaults trade. What is left empty is filled by a dev contract."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    asset: _Token = ""
    venue: _Address = ""
    oracle: _Address = ""
    price_id: _PriceId = ""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if bool(self.oracle) != bool(self.price_id):
            raise ValueError("give oracle and price_id together")
        if self.venue and not self.asset:
            raise ValueError("a venue needs the asset that it trades")
        return self


class ChainSettings(BaseModel):
    """With neither `rpc_url` nor `preset`, the home has a dev chain of its own."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    rpc_url: _Url = Field(default="", repr=False)
    preset: Literal["", "arc-testnet"] = ""
    owner: _Address = ""
    cash: _Token = ""
    most_gas_price_gwei: Annotated[float, Field(gt=0, le=10**6)] = 1_000.0
    confirmation_seconds: Annotated[float, Field(ge=0, le=3_600)] = 60.0
    circle_wallet_id: str = ""
    circle_url: _Url = "https://api.circle.com"
    pyth_url: _Url = ""
    markets: dict[str, MarketOnChain] = {}


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    gate: Thresholds = Thresholds()
    wallets: Wallets = Wallets()
    model: Model = Model()
    service: Service = Service()
    server: Server = Server()
    meter: Meter = Meter()
    chain: ChainSettings = ChainSettings()


def read(path: Path) -> Settings:
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        return Settings.model_validate(tomllib.loads(text))
    except ValidationError as error:
        cause = _mistakes(error)
    except (OSError, ValueError) as error:
        cause = str(error)
    raise Refusal("bad_settings", f"{path}: {cause}. Correct it, or remove it to get the default.")


def changed(chain: ChainSettings, changes: dict[str, str]) -> ChainSettings:
    try:
        return ChainSettings.model_validate(chain.model_dump() | changes)
    except ValidationError as error:
        raise Refusal("bad_option", f"{_mistakes(error)}. Correct the option.") from None


def _mistakes(error: ValidationError) -> str:
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, one["loc"])), one["msg"])))
        for one in error.errors()
    ).replace("Value error, ", "")


def template() -> str:
    """A file that changes nothing, and shows every setting with its default."""
    lines = ["# Assay's settings, with their defaults. Remove the # from a line to change one."]
    for section, values in Settings().model_dump().items():
        lines += [
            "",
            f"[{section}]",
            *(f"# {key} = {json.dumps(one)}" for key, one in values.items() if one != {}),
        ]
    lines += [
        "",
        "# [chain.markets.NAME]",
        *(f'# {key} = ""' for key in MarketOnChain.model_fields),
    ]
    return "\n".join(lines) + "\n"
