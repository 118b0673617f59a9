"""The ways to make a candidate from a template or from parents."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from assay.factory.search import grafting, sampling
from assay.factory.search.candidates import EVOLVE, Birth, Candidate
from assay.factory.search.grafts import EXITS, FILTERS
from assay.factory.search.neighbours import Neighbours
from assay.factory.search.population import Member
from assay.factory.search.sampling import Parameters
from assay.factory.search.steering import GRID, MUTATE
from assay.sandbox import Strategy

ADD_FILTER, SWAP_EXIT, CROSS, PRUNE, RANDOM = "add_filter", "swap_exit", "cross", "prune", "random"
MOST_FILTERS = 2
SIGNALS = {part.family: name for name, part in FILTERS.items() if part.family}

_GRID_LEVELS, _GRID_DRAWS = 5, 6
_T = TypeVar("_T")


class Operators:
    """Each gives None where it has nothing new to offer."""

    def __init__(
        self, generator: np.random.Generator, tried: Neighbours, source_of: Callable[[str], str]
    ) -> None:
        self._generator, self._source_of = generator, source_of
        self._known = tried, Neighbours()  # Those that were scored, and those of this round.

    def challenger(self, family: str, template: Strategy) -> Candidate | None:
        """Of a few points on the grid, the furthest from all tried. A full grid is refined."""
        for halvings in range(5):
            levels = _GRID_LEVELS * 2**halvings
            points = [
                sampling.drawn(template.parameters, template.ranges, self._generator, levels)
                for _ in range(_GRID_DRAWS)
            ]
            point = max(points, key=lambda one: self._distance(template, one))
            if self._claim(template, point):
                return Candidate(template.source, EVOLVE, family, point, Birth(GRID))
        return None

    def at_random(self, family: str, template: Strategy) -> Candidate:
        """Anywhere that evolution could reach, with no regard to results."""
        names = [
            self.pick(list(FILTERS)) for _ in range(self._generator.integers(MOST_FILTERS + 1))
        ]
        names += [self.pick(list(EXITS))] * int(self._generator.integers(2))
        values = sampling.drawn(template.parameters, template.ranges, self._generator)
        source, grafts = template.source, grafting.in_order(names)
        if seams := grafting.seams_of(source):
            source = grafting.graft(source, seams, grafts)
            for name in grafts:
                values |= self._fresh_values(name)
        return Candidate(source, EVOLVE, family, values, Birth(RANDOM))

    def mutate(self, parent: Member, step: float) -> Candidate | None:
        strategy = parent.strategy
        if not strategy.ranges:
            return None
        values = sampling.mutated(strategy.parameters, strategy.ranges, self._generator, step)
        if not self._claim(strategy, values):
            return None
        birth = replace(parent.birth or Birth(MUTATE), operator=MUTATE, parents=(parent.code_hash,))
        return Candidate(strategy.source, EVOLVE, parent.family, values, birth)

    def add_filter(self, parent: Member) -> Candidate | None:
        name = self.pick([one for one in FILTERS if one not in _grafts(parent)])
        return self._with_filter(ADD_FILTER, [parent], name, self._fresh_values(name))

    def cross(self, parent: Member, donor: Member) -> Candidate | None:
        """The parent's rules, followed only while the donor's signal, as tuned there, agrees."""
        name = SIGNALS[donor.family]
        values = self._fresh_values(name)
        for parameter, (low, high) in grafting.ranges_of(name).items():
            tuned = donor.strategy.parameters.get(parameter.removeprefix(f"{name}_"))
            if tuned is not None:
                values[parameter] = type(low)(min(max(tuned, low), high))
        return self._with_filter(CROSS, [parent, donor], name, values)

    def swap_exit(self, parent: Member) -> Candidate | None:
        name = self.pick([one for one in EXITS if one not in _grafts(parent)])
        kept = [one for one in _grafts(parent) if one not in EXITS]
        return self._regrafted(SWAP_EXIT, [parent], [*kept, name], self._fresh_values(name))

    def prune(self, parent: Member) -> Candidate | None:
        if not (grafts := _grafts(parent)):
            return None
        gone = self.pick(grafts)
        return self._regrafted(PRUNE, [parent], [one for one in grafts if one != gone], {})

    def pick(self, choices: Sequence[_T]) -> _T:
        return choices[int(self._generator.integers(len(choices)))]

    def _with_filter(
        self, operator: str, parents: list[Member], name: str, values: Parameters
    ) -> Candidate | None:
        kept = [one for one in _grafts(parents[0]) if one != name]
        if len(filters := [one for one in kept if one in FILTERS]) >= MOST_FILTERS:
            kept.remove(self.pick(filters))
        return self._regrafted(operator, parents, [*kept, name], values)

    def _regrafted(
        self, operator: str, parents: list[Member], names: list[str], values: Parameters
    ) -> Candidate | None:
        """The first parent's base with these grafts. All that it keeps, keeps its values."""
        parent, grafts = parents[0], grafting.in_order(names)
        base = (parent.birth and parent.birth.base) or parent.code_hash
        source = self._source_of(base)
        seams = grafting.seams_of(source)
        if seams is None or not all(grafting.fits(source, name) for name in grafts):
            return None
        gone = [
            key for one in _grafts(parent) if one not in grafts for key in grafting.ranges_of(one)
        ]
        kept = {key: value for key, value in parent.strategy.parameters.items() if key not in gone}
        hashes = tuple(one.code_hash for one in parents)
        return Candidate(
            grafting.graft(source, seams, grafts),
            EVOLVE,
            parent.family,
            kept | values,
            Birth(operator, hashes, base, grafts),
        )

    def _fresh_values(self, name: str) -> Parameters:
        return sampling.drawn(
            grafting.typed_values(name), grafting.ranges_of(name), self._generator
        )

    def _distance(self, strategy: Strategy, values: Parameters) -> float:
        return min(known.distance(strategy.structure, [*values.values()]) for known in self._known)

    def _claim(self, strategy: Strategy, values: Parameters) -> bool:
        """Take these values for this round, unless they would be rejected as a duplicate."""
        numbers = [*values.values()]
        if any(known.twin(strategy.structure, numbers) for known in self._known):
            return False
        self._known[-1].add(strategy.structure, numbers, "proposed")
        return True


def _grafts(member: Member) -> tuple[str, ...]:
    return member.birth.grafts if member.birth else ()
