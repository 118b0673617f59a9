"""The `assay` command. Each command imports what it needs when it runs, so that help is quick."""

from assay.factory.cli import (
    analysis,
    audit,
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
    owner,
    registry,
    run,
    search,
    serve,
    sources,
    strategies,
)
from assay.factory.cli.frame import group, remember_home

__all__ = ["app", "main"]

app = group(
    "Backtest untrusted trading strategies, and give capped wallets to the proven few.",
    *(demo.demo, sources.check, sources.backtest, homes.init, homes.status, strategies.submit),
    *(search.evolve, search.forge, search.calls),
    *(strategies.paper, strategies.demote, run.run, strategies.list_, strategies.show),
    *(audit.export, audit.verify),
    *(owner.approve, owner.withdraw),
    *(analysis.metrics, analysis.compare, analysis.decay, calibrate.calibrate, doctor.doctor),
    *(drill.drill, serve.serve, meter.meter),
)
app.callback()(remember_home)
app.add_typer(
    group(
        "Read price files, and keep markets.",
        data.show,
        data.import_,
        fetch.fetch,
        data.simulate,
        data.list_,
    ),
    name="data",
)
app.add_typer(
    group("Read the registry from the chain alone.", registry.list_, registry.show),
    name="registry",
)
app.add_typer(group("Put a home on a chain.", chain.deploy, chain.status), name="chain")
app.add_typer(
    group(
        "Hold sources to their own best results.", baseline.update, baseline.check, baseline.show
    ),
    name="baseline",
)


def main() -> None:
    app(prog_name="assay")
