"""Whose turn it is. A client waits for the time that it has taken, and nobody else does."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from assay.registry.ledger.tables import SubmissionRow

_HALF_LIFE_SECONDS = 300.0
# A client that has lately taken more than this is kept from the last free worker.
HEAVY_SECONDS = 10.0
_FORGOTTEN_SECONDS = 0.01


@dataclass
class Turns:
    """Times are seconds on any steady clock."""

    workers: int
    _running: dict[int, tuple[SubmissionRow, float]] = field(default_factory=dict)
    _taken: dict[str | None, tuple[float, float]] = field(default_factory=dict)

    @property
    def free(self) -> int:
        return self.workers - len(self._running)

    def choose(self, heads: Sequence[SubmissionRow], now: float) -> SubmissionRow | None:
        """Of those that may start, that of the client that has taken least; then the oldest."""
        allowed = (row for row in heads if self._may_start(row, now))
        return min(allowed, key=lambda row: self._load(row.client, now), default=None)

    def begin(self, row: SubmissionRow, now: float) -> None:
        self._running[row.number] = row, now

    def end(self, number: int, now: float) -> None:
        row, began = self._running.pop(number)
        self._taken[row.client] = self._lately(row.client, now) + now - began, now
        for client in [one for one in self._taken if self._lately(one, now) < _FORGOTTEN_SECONDS]:
            del self._taken[client]

    def _may_start(self, row: SubmissionRow, now: float) -> bool:
        running = [one for one, _ in self._running.values()]
        # Second attempts run apart, so that one which ends the process is the only one blamed.
        if row.attempts and any(one.attempts > 1 for one in running):
            return False
        is_running = any(one.client == row.client for one in running)
        is_light = not is_running and self._lately(row.client, now) < HEAVY_SECONDS
        return self.free > (0 if is_light else 1)

    def _lately(self, client: str | None, now: float) -> float:
        seconds, then = self._taken.get(client, (0.0, now))
        return float(seconds * 0.5 ** ((now - then) / _HALF_LIFE_SECONDS))

    def _load(self, client: str | None, now: float) -> tuple[int, float]:
        running = sum(row.client == client for row, _ in self._running.values())
        return running, self._lately(client, now)
