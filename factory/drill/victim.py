"""A funded vault whose trading key has been stolen. Sizes are in the cash token's units."""

import math

from web3 import Web3

from assay.factory.drill.market import BAR_SECONDS, PRICE_ID, RATE, USDC, Market
from assay.factory.settings import Wallets
from assay.factory.trading import policy
from assay.registry.chain import vault
from assay.registry.chain.signers import Role

# The SIMULATED strategy that the policy is sized for moves its whole capital this often.
DAYS_PER_TURN = 3
_DRAWDOWN_LIMIT = 0.5


class Victim:
    def __init__(self, market: Market, wallets: Wallets, name: str) -> None:
        """Take a hash through the registry as a real one goes, and fund it for probation."""
        self.market, self._wallets = market, wallets
        self.capital = wallets.probation_usdc * USDC
        self._code_hash = code_hash = bytes(Web3.keccak(text=name))
        chain, send = market.chain, market.send
        owner, registrar, trader = map(chain.address, (Role.OWNER, Role.REGISTRAR, Role.TRADER))
        caps = wallets.capital_cap_usdc * 10**18, wallets.most_live
        self._registry = chain.deploy("registry", "StrategyRegistry", owner, registrar, *caps)
        self.contract = chain.deploy(
            f"vault:{name}",
            "PolicyGuard",
            *(self._registry.address, code_hash, owner, trader, market.asset.address),
            *(market.cash.address, market.oracle.address, PRICE_ID, BAR_SECONDS),
        )
        send(Role.REGISTRAR, self._registry, "register", code_hash, bytes(32), 0, "")
        send(Role.REGISTRAR, self._registry, "markReady", code_hash, bytes(32))
        send(Role.OWNER, self._registry, "graduate", code_hash, self.contract.address, "")
        market.mint(market.cash, owner, self.capital)
        send(Role.OWNER, market.cash, "approve", self.contract.address, self.capital)
        send(Role.OWNER, self.contract, "fund", self.capital)

    def policy(self) -> vault.Policy:
        """What the settings give for a term that opens now."""
        turns = math.ceil(self._wallets.term_days / DAYS_PER_TURN)
        return policy.sized(
            self._wallets,
            policy.Needs(1, turns, _DRAWDOWN_LIMIT, BAR_SECONDS),
            venue=self.market.pool.address,
            capital=self.capital,
            cost_ppm=self.market.cost_ppm(self.capital),
            now=self.market.home.now(),
        )

    def open_term(self, **changes: int) -> vault.Policy:
        """At the next midnight, with a fresh price and a pegged pool."""
        self.market.wait_until(self.market.midnight())
        self.market.peg()
        wanted = self.policy()._replace(**changes)  # type: ignore[arg-type]
        self.market.send(Role.OWNER, self.contract, "openTerm", wanted)
        return vault.policy(self.contract)

    def demote(self) -> None:
        self.market.send(Role.REGISTRAR, self._registry, "demote", self._code_hash, "A drill.")

    def state(self) -> vault.State:
        return vault.state(self.contract)

    def larger_side(self) -> tuple[bool, int]:
        """Whether the larger trade that it could make is a purchase, and that trade's size."""
        state = self.state()
        cash, asset = state.cash_balance, state.asset_balance // RATE
        return cash >= asset, max(cash, asset)

    def trade(self, buy: bool, size: int) -> str | None:
        """Answer the bar that has just closed. Gives the refusal, if there is one."""
        amount, bar_time = size if buy else size * RATE, self.market.home.now() - BAR_SECONDS
        return self.market.ask(self.contract, "trade", buy, amount, bar_time)

    def worth(self) -> int:
        """At the true price, by the tokens' own books and not the vault's."""
        cash, asset = (
            int(token.functions.balanceOf(self.contract.address).call())
            for token in (self.market.cash, self.market.asset)
        )
        return cash + asset // RATE
