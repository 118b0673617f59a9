"""A source on its way to the gate, and where it came from."""

from dataclasses import dataclass, field

PASTE, EVOLVE, FORGE = "paste", "evolve", "forge"
# A stranger's paste. It goes on record as a paste that `is_public`.
PUBLIC = "public"


@dataclass(frozen=True)
class Birth:
    """How a generated source was made. `base` is the code hash to which `grafts` were added."""

    operator: str
    parents: tuple[str, ...] = ()
    base: str | None = None
    grafts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Candidate:
    """A source as it was typed, and the parameters to bake into it. A paste has no `birth`."""

    source: str
    origin: str
    family: str | None = None
    parameters: dict[str, int | float] = field(default_factory=dict)
    birth: Birth | None = None

    @property
    def is_paste(self) -> bool:
        return self.origin in (PASTE, PUBLIC)
