"""Work that the trader stops for, at set times on the home's clock."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Chore:
    """It is done when a run begins, at each multiple of `seconds`, and when the run ends."""

    seconds: int
    do: Callable[[], None]

    def next_after(self, moment: int) -> int:
        return moment - moment % self.seconds + self.seconds
