"""The decay of every family, market by market and over all markets."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from assay.factory.home import Home
from assay.factory.markets import store
from assay.factory.research import knowledge
from assay.factory.scoring import decay
from assay.factory.trading import champion
from assay.registry.ledger import queries


def measure(home: Home, markets: Sequence[str]) -> dict[str, Any]:
    """A search goes by its own market's figures. Those at the top pool every ratio."""
    thresholds, pairs, shown, simulated = home.settings.gate, [], [], False
    with home.ledger.read() as db:
        for name in dict.fromkeys(markets or store.names(db)):
            market, split = store.load(db, name, closed_by=0), queries.latest_split(db, name)
            own = knowledge.population(db, split.id if split else None).decay_pairs()
            own += knowledge.forward_pairs(champion.seats(home, db, name))
            about = {"market": name, "labels": home.labels(simulated=market.simulated)}
            shown.append(about | asdict(decay.measure(own, thresholds)))
            pairs += own
            simulated |= market.simulated
    pooled = asdict(decay.measure(pairs, thresholds))
    return pooled | {"labels": home.labels(simulated=simulated), "markets": shown}
