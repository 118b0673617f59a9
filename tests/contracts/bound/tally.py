"""What a run reached, so that one which tried nothing cannot pass."""

from collections import Counter
from dataclasses import dataclass, field

REFUSALS = """
    not_trader funding_needs_owner policy_needs_owner withdrawal_needs_owner demoted term_ended
    term_expired bar_not_closed bar_already_traded bar_too_old zero_amount insufficient_balance
    trade_too_large term_turnover_exceeded daily_turnover_exceeded slippage_too_high
    shortfall_budget_exceeded price_invalid price_stale price_uncertain term_still_running
    nothing_to_sell drawdown_within_limit reentered swap_inexact insufficient_allowance
    transfer_inexact capital_cap_exceeded
""".split()
CALLS = ("fund", "openTerm", "withdraw", "trade", "sellOut", "demote", "demoteOnDrawdown")
SWAPS = (
    *(f"{side} of {decimals} decimals" for side in ("asset", "cash") for decimals in (6, 8, 18)),
    "a token that returns nothing",
    "a token that takes a fee",
    "a sandwich",
    "the thief's venue",
    "a stray transfer in the vault",
)
ORACLES = ("true", "wrong")
NEAR = 0.9


@dataclass
class Tally:
    histories: int = 0
    steps: int = 0
    # Calls that write, to any contract. Deployments and reads are not counted.
    calls: int = 0
    # Calls to the vault and the registry, by function if they passed and by refusal if not.
    passed: Counter = field(default_factory=Counter)
    refused: Counter = field(default_factory=Counter)
    swaps: Counter = field(default_factory=Counter)
    # The largest share of the bound taken in a term with a sell-out and a whole cash of shortfall.
    nearest: dict = field(default_factory=lambda: dict.fromkeys(ORACLES, 0.0))

    def gaps(self):
        return [
            *(f"{name} never passed" for name in CALLS if not self.passed[name]),
            *(f"nothing was refused as {name}" for name in REFUSALS if not self.refused[name]),
            *(f"no swap passed with {name}" for name in SWAPS if not self.swaps[name]),
            *(
                f"with a {oracle} oracle the thief took only {share:.1%} of the bound"
                for oracle, share in self.nearest.items()
                if share < NEAR
            ),
        ]
