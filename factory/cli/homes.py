"""The commands about a home as a whole: init, status and run."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from assay.factory.cli import search
from assay.factory.cli.frame import Answer, HomeOption, folder

if TYPE_CHECKING:
    from assay.factory.home import Home
    from assay.factory.trading.schedule import Chore


def init(
    replay_from: Annotated[
        str | None, typer.Option(metavar="DATE", help="Stand the clock at this past date.")
    ] = None,
    home: HomeOption = None,
) -> Answer:
    """Make a home. Only a replay home needs this: a live one is made on first use."""
    from assay.factory import records
    from assay.factory.home import Home, check_replay_start
    from assay.factory.markets import times

    start = None if replay_from is None else times.moment(replay_from)
    if start is not None:
        check_replay_start(start)
    with Home(folder(home)) as opened:
        if start is not None:
            opened.start_replay(start)
        return Answer(records.status(opened), _show_status)


def status(home: HomeOption = None) -> Answer:
    """Show the clock, the markets and how many strategies are at each stage."""
    from assay.factory import records
    from assay.factory.home import Home

    with Home(folder(home)) as opened:
        return Answer(records.status(opened), _show_status)


def run(
    until: Annotated[
        str | None, typer.Option(metavar="DATE", help="Default: the close of the last bar.")
    ] = None,
    evolve_every: Annotated[
        str | None, typer.Option(metavar="1h", help="Also evolve, whenever evidence has come.")
    ] = None,
    market: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Evolve on this one. Default: on all.")
    ] = None,
    candidates: search.CandidatesOption = 200,
    seed: search.SeedOption = 0,
    workers: search.WorkersOption = None,
    scheduler: search.SchedulerOption = None,
    home: HomeOption = None,
    as_json: bool = False,
) -> Answer:
    """Trade the seats on every bar that has closed, moving a replay home's clock."""
    from assay.factory import records, standing_search
    from assay.factory.cli import views
    from assay.factory.gate.workers import Workers
    from assay.factory.home import Home
    from assay.factory.markets import times
    from assay.factory.search.evolution import Plan

    goal = None if until is None else times.moment(until)
    if market and evolve_every is None:
        raise typer.BadParameter("--market goes with --evolve-every. Every seat is always traded.")
    generations = []

    def tell(report: dict[str, Any]) -> None:
        shown = ("generation", "market", "time", "trials", "report")
        generations.append({name: report[name] for name in shown})
        if not as_json:
            views.generation(report)

    with Home.existing(folder(home), "seat to trade") as opened:
        chore = None
        if evolve_every is not None:
            plan, pool = Plan(candidates, seed), Workers(workers, scheduler)
            chore = standing_search.chore(opened, evolve_every, market or [], plan, pool, tell)
        on_event = (lambda _: None) if as_json else views.event
        events = run_and_tell(opened, goal, on_event, as_json, chore)
        happened = {"events": events, "generations": generations}
        return Answer(records.status(opened) | happened, _show_status)


def run_and_tell(
    home: "Home",
    until: int | None,
    tell: Callable[[dict[str, Any]], None],
    quiet: bool,
    chore: "Chore | None" = None,
) -> list[dict[str, Any]]:
    """Run the trader with a progress bar, and pass on each event as it happens."""
    from assay.factory import pipeline, records
    from assay.factory.cli import display

    start, before = home.now(), records.last_event_id(home)
    events: list[dict[str, Any]] = []
    with display.progress("Trading", hidden=quiet) as advance:

        def watch(now: int, goal: int) -> None:
            advance((now - start) / max(goal - start, 1))
            for event in records.events_after(home, events[-1]["id"] if events else before):
                events.append(event)
                tell(event)

        pipeline.run(home, until, watch, chore)
        watch(start + 1, start + 1)
    return events


def _show_status(value: dict[str, Any]) -> None:
    from assay.factory.cli import display, views

    display.say(display.labelled(value["home"], value["labels"]), "bold")
    bound = value["false_wallets_bound"]
    display.pairs(
        {
            "Clock": f"{value['now']} ({value['clock']})",
            "Trials": f"{value['trials']:,}",
            "Stages": ", ".join(f"{count:,} {stage}" for stage, count in value["stages"].items()),
            "Seats ever": f"{value['seats_ever']}; luck alone should fund at most {bound:.2f}",
            "90% forecasts held": views.forecast_score(value["forecasts"]),
            "Registry": value["registry"] and f"{value['registry']} on chain {value['chain_id']}",
        }
    )
    display.say()
    views.markets(value["markets"])
