"""The owner's part, which the dev chain does by itself: fund a vault, and open its terms."""

from assay.factory.home import Home
from assay.factory.markets.store import Market
from assay.factory.trading import policy, publishing
from assay.factory.trading.evidence import Evidence
from assay.factory.trading.wallet import Wallet, dev_market_of
from assay.registry.chain import rpc, vault
from assay.registry.chain.signers import Role
from assay.registry.ledger import lifecycle
from assay.registry.ledger.tables import StrategyRow, VaultRow
from assay.sandbox import Bars
from assay.sandbox.bars import iso

WAITING_FOR_ROOM = "room under the caps on live vaults and capital"


def is_begun(home: Home, code_hash: str) -> bool:
    return home.chain.outbox.mined(f"graduate:{code_hash}") is not None


def has_room(home: Home, usdc: int, *, new_vault: bool) -> bool:
    """Ask the registry, whose caps hold whatever the ledger believes."""
    registry = publishing.registry(home)
    with rpc.explaining():
        views, (capital_cap, most_live) = registry.functions, publishing.caps(home)
        if (views.capitalCap().call(), views.maxLive().call()) != (capital_cap, most_live):
            key = f"setCaps:{home.chain.web3.eth.block_number}"
            home.chain.send(key, Role.OWNER, registry, "setCaps", capital_cap, most_live)
        if new_vault and views.liveCount().call() >= most_live:
            return False
        return bool(views.liveCapital().call() + usdc * 10**18 <= capital_cap)


def fund(home: Home, evidence: Evidence, market: Market, seen: Bars) -> Wallet:
    """Take a ready strategy live with the probation allocation. A crash at any step is resumed."""
    chain, code_hash, registry = home.chain, evidence.code_hash, publishing.registry(home)
    dev = dev_market_of(home, market)
    owner, trader = (chain.signers[role].address for role in (Role.OWNER, Role.TRADER))
    contract = chain.deploy(
        f"vault:{code_hash}",
        "PolicyGuard",
        *(registry.address, code_hash, owner, trader, dev.asset.address, dev.cash.address),
        *(dev.oracle.address, dev.price_id, evidence.bar_seconds),
    )
    labels = ",".join(evidence.labels + home.vault_labels(True))
    graduation = chain.send(
        f"graduate:{code_hash}",
        Role.OWNER,
        registry,
        "graduate",
        code_hash,
        contract.address,
        labels,
    )
    with home.ledger.write() as db:
        if db.get(VaultRow, code_hash) is None:
            begins = {
                "first_bar_time": int(seen.time[-1]),
                "scanned_block": graduation.block,
                "asset_decimals": len(str(dev.asset_unit)) - 1,
                "cash_decimals": len(str(dev.cash_unit)) - 1,
            }
            db.add(
                VaultRow(
                    code_hash=code_hash, address=contract.address, allocation=0, term=0, **begins
                )
            )

    wallet = Wallet(home, code_hash, market)
    if wallet.row.term == 0:
        _top_up(wallet, home.settings.wallets.probation_usdc)
        _open_term(wallet, evidence, seen)
    with home.ledger.write() as db:
        usdc = wallet.row.allocation / dev.cash_unit
        reason = f"Vault {contract.address} was funded with {usdc:,.0f} test USDC, on probation."
        row = db.get_one(StrategyRow, code_hash)
        lifecycle.advance(db, row, "fund", home.now(db), reason, vault=contract.address, usdc=usdc)
    return wallet


def renew(wallet: Wallet, evidence: Evidence, seen: Bars, e_value: float) -> None:
    """Open the next term, with the full allocation once it has been earned."""
    full_usdc = wallet.home.settings.wallets.full_usdc
    more_usdc = full_usdc - wallet.row.allocation // wallet.dev.cash_unit
    earned = e_value >= evidence.thresholds.full_e_value and wallet.has_traded()
    if more_usdc > 0 and (
        wallet.home.chain.outbox.mined(_funding_key(wallet))
        or (earned and has_room(wallet.home, more_usdc, new_vault=False))
    ):
        _top_up(wallet, full_usdc)
    _open_term(wallet, evidence, seen)


def _funding_key(wallet: Wallet) -> str:
    return f"fund:{wallet.row.code_hash}:{wallet.row.allocation}"


def _top_up(wallet: Wallet, to_usdc: int) -> None:
    chain, dev, key = wallet.home.chain, wallet.dev, _funding_key(wallet)
    if (amount := to_usdc * dev.cash_unit - wallet.row.allocation) <= 0:
        return
    dev.give_owner(key, amount)
    chain.send(f"approve:{key}", Role.OWNER, dev.cash, "approve", wallet.contract.address, amount)
    chain.send(key, Role.OWNER, wallet.contract, "fund", amount)
    with wallet.home.ledger.write() as db:
        wallet.row = db.get_one(VaultRow, wallet.row.code_hash)
        wallet.row.allocation += amount


def _open_term(wallet: Wallet, evidence: Evidence, seen: Bars) -> None:
    home, dev, price, code_hash = wallet.home, wallet.dev, float(seen.close[-1]), evidence.code_hash
    dev.publish(price, seen.end)
    capital = max(wallet.row.allocation, wallet.worth(vault.state(wallet.contract), price))
    wanted = policy.sized(
        home.settings.wallets,
        policy.needs_of(evidence),
        venue=dev.venue.address,
        capital=capital,
        cost_ppm=dev.quoted_cost_ppm(capital, price),
        now=home.now(),
    )
    key = f"openTerm:{code_hash}:{wallet.row.term + 1}"
    home.chain.send(key, Role.OWNER, wallet.contract, "openTerm", wanted)
    opened = vault.policy(wallet.contract)  # After a crash, it is the first attempt's that stands.
    with home.ledger.write() as db:
        wallet.row = row = db.get_one(VaultRow, code_hash)
        row.term, row.policy = row.term + 1, opened._asdict()
        bound, usdc = (
            policy.theft_bound(opened, capital) / dev.cash_unit,
            row.allocation / dev.cash_unit,
        )
        reason = (
            f"Term {row.term} runs to {iso(opened.expiry)[:10]} on an allocation of {usdc:,.0f} "
            f"USDC. A stolen trading key could take about {bound:,.2f} USDC of it."
        )
        figures = {"allocation": row.allocation, "bar_time": int(seen.time[-1]), **row.policy}
        lifecycle.note(
            db, code_hash, "term", home.now(db), reason, theft_bound_usdc=bound, **figures
        )
