"""The embedded dev chain: py-evm over one SQLite file, behind Ethereum's JSON-RPC."""

from assay.registry.chain.node.blocks import CHAIN_ID
from assay.registry.chain.node.provider import DevProvider

__all__ = ["CHAIN_ID", "DevProvider"]
