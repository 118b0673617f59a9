"""The process in which a server's submissions are judged: `python -m` this, with the home.

It is apart from the server so that pages never wait for its interpreter, and outlive its crashes.
"""

import logging
import os
import sys
import threading
from importlib import import_module
from pathlib import Path

from assay import contracts, sandbox
from assay.factory.home import Home
from assay.factory.markets.simulation import simulate
from assay.factory.refusal import Refusal
from assay.factory.submissions import working
from assay.registry import RegistryError
from assay.registry.ledger.tables import REGISTRY, ContractRow

_NICENESS = 3
_IDLER = "class Strategy:\n    indicators = {'mean': sma(2)}\n    def on_bar(self, bar): return 0\n"


def main(folder: Path) -> None:
    threading.Thread(target=_end_with_server, daemon=True).start()
    os.nice(_NICENESS)  # Pages come first. Threads and jailed children inherit this.
    logging.basicConfig(format="%(asctime)s %(message)s")
    sys.setswitchinterval(0.0005)  # Lock-step gives up the interpreter twice for every bar.
    try:
        with Home(folder) as home:
            _warm(home)
            working.work(home, threading.Event(), started=lambda: print(flush=True))
    except (Refusal, RegistryError, sandbox.JailError) as error:
        sys.exit(str(error))


def _end_with_server() -> None:
    """The server holds the other end of standard input, for as long as it lives."""
    os.read(0, 1)
    os._exit(0)


def _warm(home: Home) -> None:
    """Do now what would otherwise slow the first paste, and the first seat."""
    bars = simulate(seed=0, start=0, days=1, price=1.0, volatility=0.1)
    sandbox.run_sealed(_IDLER, bars, sandbox.run(_IDLER, bars).decisions)
    import_module("assay.factory.trading.publishing")
    import_module("assay.registry.chain.client")
    import_module("assay.registry.chain.node")
    with home.ledger.read() as db:
        is_deployed = db.get(ContractRow, REGISTRY) is not None
    if not is_deployed:
        _ = contracts.load("StrategyRegistry").bytecode


if __name__ == "__main__":
    main(Path(sys.argv[1]))
