"""The `assay` command. Each command imports what it needs when it runs, so that help is quick."""

import sys

from assay.factory import USE_WSL
from assay.factory.cli import (
    analysis,
    audit,
    backups,
    baseline,
    calibrate,
    chain,
    data,
    demo,
    doctor,
    drill,
    fetch,
    homes,
    meter,
    new,
    owner,
    registry,
    run,
    search,
    serve,
    sources,
    strategies,
)
from assay.factory.cli.frame import Group, application

__all__ = ["app", "main"]

app = application(
    "Backtest untrusted trading strategies, and give capped wallets to the proven few.\n\n"
    "Start with `assay demo` to see the whole story, or `assay new mine` to write a strategy. "
    "Each command takes --help and --json.",
    {
        "Start": [demo.demo, new.new, sources.check, sources.backtest, doctor.doctor],
        "Keep a home and its prices": [
            homes.init,
            homes.status,
            backups.backup,
            backups.restore,
            Group(
                "data",
                "Read price files, and keep markets.",
                [data.show, data.import_, fetch.fetch, data.simulate, data.list_],
            ),
        ],
        "Get a verdict": [
            strategies.submit,
            search.evolve,
            search.forge,
            search.calls,
            strategies.list_,
            strategies.show,
        ],
        "Trade": [
            strategies.paper,
            run.run,
            owner.approve,
            strategies.demote,
            owner.withdraw,
            Group("chain", "Put a home on a chain.", [chain.deploy, chain.status]),
        ],
        "Audit": [
            audit.export,
            audit.verify,
            drill.drill,
            Group(
                "registry",
                "Read the registry from the chain alone.",
                [registry.list_, registry.show],
            ),
        ],
        "Analyse": [
            analysis.metrics,
            analysis.compare,
            analysis.decay,
            calibrate.calibrate,
            Group(
                "baseline",
                "Hold sources to their own best results.",
                [baseline.update, baseline.check, baseline.show],
            ),
        ],
        "Run a server": [
            serve.serve,
            meter.meter,
            Group("ledger", "Look after a ledger in PostgreSQL.", [homes.recall, homes.claim]),
        ],
    },
)


def main() -> None:
    if sys.platform == "win32":
        sys.exit(USE_WSL)
    app(prog_name="assay")
