"""What the registry's page shows, read from the chain alone and one page at a time."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from assay.factory.home import Home
from assay.factory.web.pages import paging
from assay.factory.web.pages.paging import Page

if TYPE_CHECKING:
    from assay.registry.chain.listing import Entry

ENTRIES = 8


@dataclass(frozen=True)
class Head:
    """The registry at one block."""

    chain_id: int
    address: str
    block: int
    count: int
    live: int
    most_live: int
    live_usdc: float
    most_usdc: float


@dataclass(frozen=True)
class Sheet:
    head: Head
    page: Page
    entries: list["Entry"]


def newest(home: Home, number: int, before: Sheet | None) -> Sheet | None:
    """None while nothing has been registered. Without a new block, `before` stands."""
    from assay.registry.chain import listing, rpc  # They load web3.

    if (registry := home.registry()) is None:
        return None
    with rpc.explaining():
        block, read = registry.w3.eth.block_number, registry.functions
        if before is not None and before.head.block == block:
            return before
        head = Head(
            *(registry.w3.eth.chain_id, registry.address, block),
            *(read.count().call(), read.liveCount().call(), read.maxLive().call()),
            *(read.liveCapital().call() / 10**18, read.capitalCap().call() / 10**18),
        )
        page = paging.page(number, ENTRIES, head.count)
    shown = listing.hashes(registry, (head.count - 1 - n for n in range(page.start, page.stop)))
    return Sheet(head, page, [listing.entry(registry, one) for one in shown])


def hashes(home: Home, before: list[str] | None) -> list[str]:
    """All of them, for a search by prefix. The chain's list only grows, so the new are read."""
    from assay.registry.chain import listing, rpc

    if (registry := home.registry()) is None:
        return []
    known = before or []
    with rpc.explaining():
        new = range(len(known), registry.functions.count().call())
    return known + listing.hashes(registry, new)


def matching(home: Home, known: list[str], prefix: str) -> list[str]:
    """By the start of a hash, or by a vault's address."""
    from assay.registry.chain import listing

    return (
        [] if (registry := home.registry()) is None else listing.matching(registry, known, prefix)
    )


def entry(home: Home, code_hash: str) -> "Entry | None":
    """Of a whole hash. None if it was never registered."""
    from assay.registry.chain import listing, rpc

    if (registry := home.registry()) is None:
        return None
    with rpc.explaining():
        stage = registry.functions.record(code_hash).call()[0]
    return listing.entry(registry, code_hash) if stage else None
