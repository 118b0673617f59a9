"""The service's status on a terminal: a table that stays under the events as they pass."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.live import Live
from rich.table import Table

from assay.factory.cli import display
from assay.factory.home import Home
from assay.factory.markets import store
from assay.registry.ledger import lifecycle, queries
from assay.sandbox.bars import iso


@contextmanager
def showing(home: Home, *, hidden: bool) -> Iterator[Callable[[dict[str, str]], None]]:
    """To be given the stalls after each round."""
    if not hidden:
        display.verbatim(f"Trading until Ctrl-C or SIGTERM. The log is in {home.folder / 'logs'}.")
    if hidden or not sys.stdout.isatty():
        yield lambda _: None
        return
    with Live("Starting...", console=display.console(), auto_refresh=False, transient=True) as live:
        yield lambda stalls: live.update(table(home, stalls), refresh=True)


def table(home: Home, stalls: dict[str, str]) -> Table:
    grid = Table("Market", "Last bar", "Close", "Seats", "State", box=box.SIMPLE_HEAD)
    with home.ledger.read() as db:
        grid.caption = f"As of {iso(home.now(db))}"
        seated = queries.at_stages(db, *lifecycle.SEATED)
        for name in store.names(db):
            market = store.load(db, name, closed_by=home.now(db))
            own, bars = [row for row in seated if row.market == name], market.bars
            stages = [row.stage for row in own]
            causes = [stalls[one] for one in (name, *(r.code_hash for r in own)) if one in stalls]
            grid.add_row(
                display.labelled(name, home.labels(simulated=market.simulated)),
                *((iso(bars.time[-1]), f"{bars.close[-1]:g}") if len(bars) else ("-", "-")),
                ", ".join(f"{stages.count(one)} {one}" for one in dict.fromkeys(stages)) or "-",
                " ".join(causes) or (f"Follows {market.origin}" if market.origin else "No feed"),
                style="yellow" if causes else None,
            )
    return grid
