"""A home's settings, from its assay.toml."""

from assay.factory.settings.file import FILE, changed, edited, read, store, template
from assay.factory.settings.mistakes import check_variables
from assay.factory.settings.sections import (
    TEST_CASH,
    ChainSettings,
    MarketOnChain,
    Model,
    Server,
    Settings,
    Wallets,
)

__all__ = [
    "FILE",
    "TEST_CASH",
    "ChainSettings",
    "MarketOnChain",
    "Model",
    "Server",
    "Settings",
    "Wallets",
    "changed",
    "check_variables",
    "edited",
    "read",
    "store",
    "template",
]
