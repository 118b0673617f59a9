"""assay calibrate: how often the gate is right, on markets whose truth is known."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from assay.factory.cli.frame import Answer, HomeOption, folder
from assay.factory.cli.search import SeedOption, WorkersOption

if TYPE_CHECKING:
    from assay.factory.markets.reading.hints import Hints

_RATES = {"seat": "Paper seat", "wallet": "Wallet in a year"}
_RIVALS = {"sharpe_over_1": "Sharpe > 1", "deflated_sharpe": "Deflated Sharpe"}


def calibrate(
    hints: "Hints",
    campaigns: Annotated[
        int, typer.Option(min=1, max=10_000, help="For each edge of Sharpe 3; x4 for no edge.")
    ] = 100,
    candidates: Annotated[int, typer.Option(min=1, help="In each campaign.")] = 100,
    days: Annotated[int, typer.Option(min=60, max=10_000, help="Of hourly history.")] = 1460,
    cell: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="Only cells named so, as reversion3-fixed."),
    ] = None,
    prices: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Real hourly bars, to shuffle.")
    ] = None,
    seed: SeedOption = 0,
    workers: WorkersOption = None,
    home: HomeOption = None,
    as_json: bool = False,
) -> Answer:
    """Measure the gate's error rates with this home's settings. It resumes where it stopped."""
    from assay.factory.calibration import rates, running
    from assay.factory.calibration.campaign import Setup
    from assay.factory.calibration.cells import CELLS
    from assay.factory.cli import display
    from assay.factory.home import SIMULATED, Home
    from assay.factory.markets import price_files, simulation
    from assay.factory.refusal import Refusal

    cells = [one for one in CELLS if not cell or any(text in one.name for text in cell)]
    if not cells:
        raise Refusal(
            "bad_option", f"No cell is so named. They are: {', '.join(one.name for one in CELLS)}."
        )
    real = None if prices is None else price_files.read(prices, hints).bars
    if real is not None and not simulation.can_shuffle(real):
        raise Refusal("bad_prices", "--prices needs at least 1,000 hourly bars whose closes move.")
    with (
        Home(folder(home)) as opened,
        opened.alone("calibration", "calibrating"),
        display.counting("Campaigns", hidden=as_json) as progress,
    ):
        setup = Setup(opened.settings.gate, candidates, days, seed, real)
        path = running.journal(opened.folder / "calibration", setup)
        outcomes = running.run(path, setup, cells, campaigns, workers, progress)
    given = {"candidates": candidates, "days": days, "seed": seed, "shuffled": real is not None}
    about = {"labels": [SIMULATED], "settings": given, "journal": str(path)}
    return Answer(about | rates.summarise(cells, outcomes), _show)


def _show(value: dict[str, Any]) -> None:
    from assay.factory.cli import display

    settings, columns = value["settings"], _RATES | _RIVALS
    title = f"Campaigns that passed anything, with {settings['candidates']} candidates each"
    display.say(display.labelled(title, value["labels"]), "bold")
    for heading, key, rows in (
        ("Cell", "cell", value["cells"]),
        ("No edge", "market", value["without_an_edge"]),
    ):
        if rows:
            display.table(
                [heading, "Campaigns", *columns.values()],
                (
                    [row[key], row["campaigns"], *(_rate(row[name]) for name in columns)]
                    for row in rows
                ),
            )
            display.say()
    demotions, scores = value["demotions"], value["forecasts"]
    days = demotions["dead_edge_median_days"]
    rules = ", ".join(f"{count} {rule}" for rule, count in demotions["wrongly_by_rule"].items())
    display.pairs(
        {
            "True edges demoted in a year": f"{_rate(demotions['wrongly_in_a_year'])} {rules}",
            "Dead edges demoted in two": _rate(demotions["dead_edge_within_two_years"]),
            "Median days to demote one": days and f"{days:.0f}",
            "Weeks in the 90% forecast": scores["shocked"]
            and f"{scores['as_simulated']['coverage']:.1%}, and "
            f"{scores['shocked']['coverage']:.1%} if volatility doubles unforeseen",
        }
    )
    display.say(
        "\nIn brackets: exact 95% intervals. "
        + ("Every target is met." if value["met"] else "A target is MISSED.")
        + " Give --prices FILE to add a real market, shuffled." * (not settings["shuffled"])
    )


def _rate(found: dict[str, Any]) -> str:
    if found["rate"] is None:
        return "-"
    missed = f" MISSES {found['target']:.0%}" if found.get("met") is False else ""
    return f"{found['rate']:.1%} ({found['low'] * 100:.1f}-{found['high'] * 100:.1f}){missed}"
