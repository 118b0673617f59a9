"""One page of a longer list. An address that was edited by hand still gives a page."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Page:
    """`number` counts from 1."""

    number: int
    size: int
    total: int

    @property
    def last(self) -> int:
        return max(-(-self.total // self.size), 1)

    @property
    def start(self) -> int:
        return (self.number - 1) * self.size

    @property
    def stop(self) -> int:
        return min(self.start + self.size, self.total)


def number(typed: str) -> int:
    return max(int(typed), 1) if typed.isdecimal() and len(typed) < 12 else 1


def page(typed: str | int, size: int, total: int) -> Page:
    """The nearest that there is."""
    return Page(min(number(str(typed)), Page(1, size, total).last), size, total)
