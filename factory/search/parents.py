"""Choose parents from the archive, so that the fit breed most and no family takes over."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from assay.factory.scoring.decay import Decay
from assay.factory.search.population import Member, Population

POOL_SIZE = 24
FAMILY_SHARE = 1 / 3
# Each place down the ranking makes a parent this much as likely.
_NEXT_RANK = 0.8


def pool(population: Population, decay: Decay, champion: Member | None) -> list[Member]:
    """The champion, then each family's best elite, then the best of the rest. The best first."""
    elites = sorted(
        population.archive.values(),
        key=lambda one: -decay.weighted(one.family, one.profile.earlier),
    )
    first = [champion] if champion else []
    ranked = first + [one for one in elites if not champion or one.code_hash != champion.code_hash]
    chosen = list({one.family: one for one in reversed(ranked)}.values())
    counts = Counter(one.family for one in chosen)
    for one in ranked:
        has_room = counts[one.family] + 1 <= FAMILY_SHARE * (len(chosen) + 1)
        if len(chosen) < POOL_SIZE and has_room and one not in chosen:
            chosen.append(one)
            counts[one.family] += 1
    return [one for one in ranked if one in chosen]


class Lottery:
    """Draws by rank for one round. A family that has had its share of the offspring is out."""

    def __init__(
        self, ranked: list[Member], offspring: int, generator: np.random.Generator
    ) -> None:
        self._ranked, self._generator = ranked, generator
        self._most = max(1, int(FAMILY_SHARE * offspring))
        self._uses: Counter[str] = Counter()

    def draw(self, suits: Callable[[Member], bool] = lambda _: True) -> Member | None:
        left = [one for one in self._ranked if self._uses[one.family] < self._most and suits(one)]
        if not left:
            return None
        weights = _NEXT_RANK ** np.arange(len(left))
        return left[self._generator.choice(len(left), p=weights / weights.sum())]

    def count(self, parent: Member) -> None:
        self._uses[parent.family] += 1
