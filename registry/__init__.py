"""What is on record: the ledger in SQL, and the chain."""

from assay.registry.errors import RegistryError

__all__ = ["RegistryError"]
