"""assay chain: put a home on a chain, and see how a chain stands."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from assay.factory.cli.frame import Answer, HomeOption, folder

_PLACES = {"local": "in the home", "circle": "at Circle", "elsewhere": "elsewhere"}
PresetName = StrEnum("PresetName", {"arc_testnet": "arc-testnet"})
_Rpc = Annotated[str | None, typer.Option(metavar="URL", help="A chain's JSON-RPC address.")]
_Preset = Annotated[PresetName | None, typer.Option(help="A chain whose tokens Assay knows.")]


def deploy(
    rpc: _Rpc = None,
    preset: _Preset = None,
    owner: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="An owner whose key is kept elsewhere.")
    ] = None,
    home: HomeOption = None,
) -> Answer:
    """Make that chain the home's own, and deploy the contracts that it lacks."""
    from assay.factory import chains
    from assay.factory.home import Home

    with Home(folder(home)) as opened:
        chains.deploy(opened, _given(rpc_url=rpc, preset=preset, owner=owner))
        return Answer(chains.of_home(opened), _show)


def status(rpc: _Rpc = None, preset: _Preset = None, home: HomeOption = None) -> Answer:
    """Show the home's chain, keys, gas and contracts; or any other chain."""
    from assay.factory import chains
    from assay.factory.home import Home

    if changes := _given(rpc_url=rpc, preset=preset):
        return Answer(chains.of_node(changes), _show)
    with Home.existing(folder(home), "chain") as opened:
        return Answer(chains.of_home(opened), _show)


def _given(**options: str | None) -> dict[str, str]:
    return {name: str(value).strip() for name, value in options.items() if value}


def _show(value: dict[str, Any]) -> None:
    from assay.factory.cli import display

    kind = "the home's dev chain" if value["dev_chain"] else value["preset"]
    name = f"{value['chain_id']}{f', {kind}' if kind else ''}"
    display.pairs(
        {
            "Chain": display.labelled(name, value["labels"]),
            "Block": f"{value['block']:,}, at {value['time']}",
            "Gas price": f"{value['gas_price_gwei']:,.2f} gwei",
        }
    )
    if tokens := value["tokens"]:
        display.say()
        display.table(
            ["Token", "Address", "Decimals"],
            ([one["name"], one["address"], one["decimals"] or "no token"] for one in tokens),
            text_columns=2,
        )
    for one in value["roles"]:
        held = ", ".join(
            f"{amount:,.2f} {name}" for name, amount in one["tokens"].items() if amount
        )
        gas = f"{one['gas']:,.4f} {value['gas_coin']}"
        display.heading(f"The {one['role']}, whose key is {_PLACES[one['signer']]}")
        display.verbatim(f"  {one['address']}\n  As gas: {gas}. As tokens: {held or 'nothing'}.")
    if value["contracts"]:
        display.heading("Contracts")
    for one in value["contracts"]:
        display.verbatim(f"  {one['address']}  {':'.join(one['label'].split(':')[:2]):.24}")
    for one in value["pending"]:
        display.say(f"Pending: {one['key']:.24} from {one['sender']}", "yellow")
