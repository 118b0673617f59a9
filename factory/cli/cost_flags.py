"""The flags for a market's costs. One that is left out keeps what is settled, or the default."""

from typing import Annotated, Any

import typer

FeeOption = Annotated[float | None, typer.Option(help="Fee, in basis points. Default: 5.")]
SlippageOption = Annotated[
    float | None, typer.Option(help="Slippage, in basis points. Default: 2.")
]
GasOption = Annotated[float | None, typer.Option(help="A flat sum for each fill. Default: 0.01.")]


def given(**flags: float | None) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value is not None}
