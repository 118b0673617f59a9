"""How a round is divided among the ways to make a candidate, and how that adapts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from assay.factory.search.population import Member, Population

MUTATE, GRID = "mutate", "grid"

_SEEDING, _STEP, _MUTATING = (0.1, 0.4), (0.04, 0.3), (0.4, 0.8)
# Rechenberg's rule: steps are too small while over a fifth of them succeed.
_GOOD_SUCCESS, _STEP_CHANGE = 0.2, 1.2


@dataclass(frozen=True)
class Steering:
    """`step` is a share of a range. `mutating` is the share of offspring that keep their shape."""

    step: float = 0.15
    mutating: float = 0.6


def concentration(population: Population) -> float:
    """The chance that two of the leaders are of one family."""
    counts = Counter(one.family for one in population.leaders).values()
    pairs = sum(counts) * (sum(counts) - 1)
    return sum(count * (count - 1) for count in counts) / pairs if pairs else 0.0


def seeding(population: Population) -> float:
    """The share of a round that goes to challengers from the grid."""
    low, high = _SEEDING
    return low + (high - low) * concentration(population) if population.archive else 1.0


def adapt(steering: Steering, population: Population, new: Sequence[Member]) -> Steering:
    """To a round's new results. A duplicate or a source that was scored before teaches nothing."""
    mutants: list[bool] = []
    reshaped: list[bool] = []
    for member in new:
        if member.birth and (
            parent := population.members.get(next(iter(member.birth.parents), ""))
        ):
            is_better = member.profile.earlier > parent.profile.earlier
            (mutants if member.birth.operator == MUTATE else reshaped).append(is_better)
    if not mutants:
        return steering
    success = sum(mutants) / len(mutants)
    step = steering.step * _STEP_CHANGE ** (1 if success > _GOOD_SUCCESS else -1)
    mutating = steering.mutating
    if reshaped and (both := success + sum(reshaped) / len(reshaped)):
        mutating += (success / both - mutating) / 4
    return Steering(_within(step, _STEP), _within(mutating, _MUTATING))


def _within(value: float, ends: tuple[float, float]) -> float:
    return round(min(max(value, ends[0]), ends[1]), 4)
