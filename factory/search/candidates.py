"""Candidates drawn from the template families."""

from dataclasses import dataclass
from itertools import chain, zip_longest

from assay import sandbox
from assay.factory.search.sampling import parameter_sets
from assay.strategies import template_sources


@dataclass(frozen=True)
class Candidate:
    """A source, and the parameters to bake into it."""

    family: str
    source: str
    parameters: dict[str, int | float]


def from_templates(count: int, seed: int) -> list[Candidate]:
    """Up to `count` candidates, taking the families in turn."""
    templates = template_sources()
    each = -(-count // len(templates))
    by_family = [
        [
            Candidate(family, source, parameters)
            for parameters in parameter_sets(sandbox.check(source), each, (seed, index))
        ]
        for index, (family, source) in enumerate(templates.items())
    ]
    return [one for one in chain.from_iterable(zip_longest(*by_family)) if one][:count]
