"""Compile a contract only as far as its caller needs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

NAMES = ("PolicyGuard", "PriceOracle", "SpotVenue", "StrategyRegistry", "TestToken")

_SOURCES = Path(__file__).resolve().parent
# Vyper keeps its namespace and settings in module globals.
_COMPILER_LOCK = threading.Lock()


@dataclass(frozen=True)
class Artifact:
    """One contract. Each property is worked out once a process, when it is first read."""

    name: str

    @property
    def abi(self) -> list[dict[str, Any]]:
        """Costs parsing and type checking, but no code generation."""
        with _compiling(self.name):
            return _abi(self.name)

    @property
    def bytecode(self) -> bytes:
        """The creation code, without constructor arguments."""
        with _compiling(self.name):
            return bytes(_compilation(self.name).bytecode)


@cache
def load(name: str) -> Artifact:
    if name not in NAMES:
        raise ValueError(f"There is no contract {name!r}. Choose from {', '.join(NAMES)}.")
    return Artifact(name)


@contextmanager
def _compiling(name: str) -> Iterator[None]:
    from vyper.compiler.settings import anchor_settings

    with _COMPILER_LOCK, anchor_settings(_compilation(name).settings):
        yield


@cache
def _compilation(name: str) -> Any:
    """Vyper's own record of a compilation, whose phases run on demand."""
    from vyper.compiler.input_bundle import FilesystemInputBundle
    from vyper.compiler.phases import CompilerData

    bundle = FilesystemInputBundle([_SOURCES])
    return CompilerData(bundle.load_file(f"{name}.vy"), bundle)


@cache
def _abi(name: str) -> list[dict[str, Any]]:
    # Vyper's "abi" output format generates code first, for gas figures that nobody reads here.
    module = _compilation(name).annotated_vyper_module._metadata["type"]
    abi: list[dict[str, Any]] = module.interface.to_toplevel_abi_dict()
    abi += module.init_function.to_toplevel_abi_dict()
    if name == "TestToken":
        abi.append(_bytes_signature_form(abi))
    return abi


def _bytes_signature_form(abi: list[dict[str, Any]]) -> dict[str, Any]:
    """The overload that TestToken serves from its fallback, which the compiler cannot see."""
    split = next(entry for entry in abi if entry.get("name") == "transferWithAuthorization")
    return {**split, "inputs": [*split["inputs"][:-3], {"name": "signature", "type": "bytes"}]}
