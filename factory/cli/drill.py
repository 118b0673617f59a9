"""assay drill: what a stolen trading key can and cannot do, under the user's settings."""

import sys
from typing import Any

from assay.factory.cli.frame import Answer, HomeOption, folder


def drill(home: HomeOption = None, as_json: bool = False) -> Answer:
    """Attack a vault with its own trading key, on a throwaway chain with your wallet settings."""
    from assay.factory import settings
    from assay.factory.cli import display
    from assay.factory.drill import running
    from assay.factory.storage import layout

    layout.check(folder(home))
    path = folder(home) / settings.FILE
    wallets = settings.read(path).wallets
    with display.progress("Drilling", hidden=as_json) as advance:
        value = running.run(wallets, advance) | {"settings": str(path) if path.exists() else None}
    return Answer(value, _show_failure if as_json else _show, failed=not value["ok"])


def _show(value: dict[str, Any]) -> None:
    from assay.factory.cli import display

    drain, days = value["drain"], value["wallets"]["term_days"]
    title = f"A vault of {drain['before_usdc']:,.0f} test USDC, for a {days}-day term"
    display.say(display.labelled(title, value["labels"]), "bold")
    display.say(f"Settings: {value['settings'] or 'the defaults'}\n")
    display.table(
        ["Attempt", "Result", "The vault's answer"],
        (
            [
                one["name"].replace("_", " "),
                "as it must" if one["ok"] else "WRONG",
                one["refusal"] or "mined",
            ]
            for one in value["attempts"]
        ),
        text_columns=3,
    )
    display.heading("What the stolen key drained in a term, in USDC")
    display.pairs(
        {
            f"By sandwiched trades ({drain['trades']})": f"{drain['by_trades_usdc']:>16,.2f}",
            "By the sell-out": f"{drain['by_sell_out_usdc']:>16,.2f}",
            "In all": f"{drain['lost_usdc']:>16,.2f}",
            "The bound": f"{drain['bound_usdc']:>16,.2f}",
        }
    )
    for note in value["notes"]:
        display.say(f"\n{note}")
    display.say(
        "\nThe policy is sized for a made-up strategy. One that trades more has a larger bound."
    )
    if value["ok"]:
        display.say("Each attempt got its own refusal, and the loss is within the bound.", "green")
    else:
        _show_failure(value)


def _show_failure(value: dict[str, Any]) -> None:
    print(f"The drill failed. {value['error']}", file=sys.stderr)
