"""Find an earlier source with the same structure and near-identical numbers."""

from collections.abc import Sequence

import numpy as np

from assay.sandbox.bars import Floats

# Numbers further apart than this share of the larger make a variant: 20 and 21, but not 50 and 51.
NEAR = 0.03


class Neighbours:
    def __init__(self) -> None:
        self._known: dict[tuple[str, int], tuple[list[str], Floats]] = {}

    def add(self, structure: str, numbers: Sequence[float], code_hash: str) -> None:
        hashes, table = self._group(structure, numbers)
        self._known[structure, len(numbers)] = [*hashes, code_hash], np.vstack([table, [numbers]])

    def twin(self, structure: str, numbers: Sequence[float]) -> str | None:
        """The first whose every number is near its counterpart."""
        hashes, near = self._group(structure, numbers)[0], self._gaps(structure, numbers) <= NEAR
        return hashes[int(near.argmax())] if near.any() else None

    def distance(self, structure: str, numbers: Sequence[float]) -> float:
        """To the nearest, as the largest relative gap between two counterparts."""
        return float(self._gaps(structure, numbers).min(initial=2.0))

    def _gaps(self, structure: str, numbers: Sequence[float]) -> Floats:
        table, own = self._group(structure, numbers)[1], np.array(numbers, float)
        larger = np.maximum(np.maximum(np.abs(table), np.abs(own)), 1e-300)
        gaps: Floats = (np.abs(table - own) / larger).max(axis=1, initial=0.0)
        return gaps

    def _group(self, structure: str, numbers: Sequence[float]) -> tuple[list[str], Floats]:
        return self._known.get((structure, len(numbers))) or ([], np.empty((0, len(numbers))))
