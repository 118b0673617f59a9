"""Candidates, and how they are drawn from the template families."""

from dataclasses import dataclass, field
from itertools import chain, zip_longest

from assay import sandbox
from assay.factory.search.sampling import parameter_sets
from assay.strategies import template_sources

PASTE, TEMPLATE = "paste", "template"


@dataclass(frozen=True)
class Candidate:
    """A source as it was typed, where it came from, and the parameters to bake into it."""

    source: str
    origin: str
    family: str | None = None
    parameters: dict[str, int | float] = field(default_factory=dict)


def from_templates(count: int, seed: int) -> list[Candidate]:
    """Up to `count` candidates, taking the families in turn."""
    templates = template_sources()
    each = -(-count // len(templates))
    by_family = [
        [
            Candidate(source, TEMPLATE, family, parameters)
            for parameters in parameter_sets(sandbox.check(source), each, (seed, index))
        ]
        for index, (family, source) in enumerate(templates.items())
    ]
    return [one for one in chain.from_iterable(zip_longest(*by_family)) if one][:count]
