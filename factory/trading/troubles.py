"""In a live home, work that fails is set aside for a while, and the rest goes on.

A replay stops at it instead: its clock can wait, so no seat need miss a bar.
"""

import math
import time
from collections.abc import Callable

from assay.registry import RegistryError

RETRY_SECONDS = 60
# A seat's paper record and its business on chain fail apart, so that neither holds up the other.
PAPER, CHAIN = "paper", "chain"


class Troubles:
    def __init__(self, *, stops: bool) -> None:
        self._stops = stops
        self._causes: dict[tuple[str, str], str] = {}
        self._retries: dict[tuple[str, str], float] = {}
        self._outage: str | None = None

    @property
    def retry_at(self) -> float:
        return min(self._retries.values(), default=math.inf)

    @property
    def causes(self) -> dict[str, str]:
        return {code_hash: self._causes[code_hash, part] for code_hash, part in self._retries}

    def begin_round(self) -> None:
        self._retries = {one: at for one, at in self._retries.items() if at > time.time()}
        self._outage = None

    def attempt(self, code_hash: str, part: str, work: Callable[[], object]) -> bool:
        """Says whether the work was done. A chain that does not answer is asked once a round."""
        if (key := (code_hash, part)) in self._retries:
            return False
        if not (cause := self._outage if part == CHAIN else None):
            try:
                work()
                return True
            except Exception as error:
                code = error.code if isinstance(error, RegistryError) else ""
                if self._stops or code.startswith("ledger"):
                    raise
                cause = str(error) or repr(error)
                if isinstance(error.__cause__, OSError) and code == "rpc_failed":
                    self._outage = cause
        self._causes[key], self._retries[key] = cause, time.time() + RETRY_SECONDS
        return False
