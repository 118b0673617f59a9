"""The Vyper contracts, compiled on first use."""

from assay.contracts.artifacts import NAMES, Artifact, load

__all__ = ["NAMES", "Artifact", "load"]
