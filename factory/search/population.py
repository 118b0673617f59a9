"""Every source that has been scored on one split, and the archive of its elites.

A niche is a family and a way of trading. Its elite is the fittest generated source in it.
"""

from bisect import bisect, insort
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from assay.factory.scoring.decay import Pair
from assay.factory.scoring.profile import Profile
from assay.factory.search.candidates import EVOLVE, Birth, Candidate
from assay.factory.search.neighbours import Neighbours
from assay.sandbox import Strategy

# The names of a figure's classes, and the values that part them.
_EXPOSURE = ("light", "middling", "heavy"), (1 / 3, 2 / 3)
_HOLDING_BARS = ("under 6 bars", "6 to 24 bars", "24 to 96 bars", "over 96 bars"), (6, 24, 96)
_ACTIVITY = ("rare", "most weeks", "every week"), (0.5, 0.9)
_LEADERS = 24


class Niche(NamedTuple):
    family: str
    exposure: str
    holding: str
    activity: str


@dataclass(frozen=True, eq=False)
class Member:
    """A paste has no `birth`. It can be duplicated, but it is never an elite."""

    code_hash: str
    family: str
    strategy: Strategy
    profile: Profile
    birth: Birth | None

    @property
    def niche(self) -> Niche:
        figures = self.profile.exposure, self.profile.holding_bars, self.profile.activity
        classes = zip((_EXPOSURE, _HOLDING_BARS, _ACTIVITY), figures, strict=True)
        return Niche(self.family, *(names[bisect(edges, x)] for (names, edges), x in classes))

    def as_candidate(self) -> Candidate:
        """To be scored again, under a new split."""
        return Candidate(self.strategy.source, EVOLVE, self.family, birth=self.birth)


class Population:
    def __init__(self, members: Iterable[Member] = ()) -> None:
        self.members: dict[str, Member] = {}
        # One elite a niche, the longest-standing first.
        self.archive: dict[Niche, Member] = {}
        # The fittest of all, whatever their niches. They show how far the search has narrowed.
        self.leaders: list[Member] = []
        self.by_parameters = Neighbours()
        self._by_numbers = Neighbours()
        self._by_positions: dict[str, str] = {}
        for member in members:
            self.add(member)

    def add(self, member: Member) -> None:
        code_hash, strategy = member.code_hash, member.strategy
        self.members[code_hash] = member
        self._by_positions.setdefault(member.profile.positions, code_hash)
        self._by_numbers.add(strategy.structure, strategy.numbers, code_hash)
        self.by_parameters.add(strategy.structure, [*strategy.parameters.values()], code_hash)
        if member.birth is None:
            return
        elite = self.archive.get(niche := member.niche)
        if elite is None or member.profile.earlier > elite.profile.earlier:
            self.archive.pop(niche, None)
            self.archive[niche] = member
        insort(self.leaders, member, key=lambda one: -one.profile.earlier)
        del self.leaders[_LEADERS:]

    def duplication(self, member: Member) -> str | None:
        """Why this adds nothing, or None if it is new or a variant."""
        if twin := self._by_numbers.twin(member.strategy.structure, member.strategy.numbers):
            return f"It has the structure of {twin[:10]}, and near-identical numbers."
        if twin := self._by_positions.get(member.profile.positions):
            return f"It holds the same positions as {twin[:10]} on every bar of the search span."
        return None

    def decay_pairs(self) -> list[Pair]:
        elites = self.archive.values()
        return [Pair(one.family, one.profile.earlier, one.profile.later) for one in elites]
