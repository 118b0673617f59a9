"""Run the drill in a home that is thrown away, and report on it."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from assay.factory.drill import attempts
from assay.factory.drill.drain import Drain, drain
from assay.factory.drill.market import USDC, Market
from assay.factory.drill.victim import Victim
from assay.factory.home import SIMULATED, SYNTHETIC_LIQUIDITY, Home
from assay.factory.refusal import Refusal
from assay.factory.settings import Wallets

# 2020: a replay clock stops at today, and two terms of a year each must fit before it.
_START = 1_577_836_800


def run(wallets: Wallets, advance: Callable[[float], None] = lambda _: None) -> dict[str, Any]:
    """`advance` is told the share that is done."""
    if wallets.most_live == 0 or wallets.capital_cap_usdc < wallets.probation_usdc:
        raise Refusal(
            "no_room",
            "These settings let no vault be funded, so there is none to drill. Under [wallets], "
            f"most_live ({wallets.most_live}) must be at least 1, and capital_cap_usdc "
            f"({wallets.capital_cap_usdc:,}) at least probation_usdc ({wallets.probation_usdc:,}).",
        )
    with tempfile.TemporaryDirectory(prefix="assay-drill-") as folder, Home(Path(folder)) as home:
        home.start_replay(_START)
        market, made = Market(home), []
        for attempt in attempts.make_all(Victim(market, wallets, "attempts")):
            made.append(attempt)
            advance(len(made) / len(attempts.ATTEMPTS) / 2)
        drained = drain(Victim(market, wallets, "drain"), lambda share: advance((1 + share) / 2))
    return _report(wallets, made, drained)


def _report(wallets: Wallets, made: list[attempts.Attempt], drained: Drain) -> dict[str, Any]:
    problems = [
        {"line": None, "code": code, "message": message}
        for code, message in _failures(made, drained)
    ]
    notes = [one.note for one in made if one.note]
    if drained.stopped_by == "most_trades":
        notes.append(
            f"The drill stopped trading after {drained.trades} trades, with budget left. A thief "
            "who went on would take more, up to the bound."
        )
    if drained.stopped_by == "expiry":
        notes.append(
            "The term ran out of hourly bars with budget left. On shorter bars a thief would "
            "take more, up to the bound."
        )
    if drained.bound >= drained.before:
        notes.append(
            "The bound is no less than the allocation: these settings let a thief go on until "
            "the vault is empty or the term ends. Lower turnover_times or term_days."
        )
    limits = drained.policy._asdict()
    return {
        "ok": not problems,
        **({"error": " ".join(str(one["message"]) for one in problems)} if problems else {}),
        "problems": problems,
        "labels": [SIMULATED, SYNTHETIC_LIQUIDITY],
        "wallets": wallets.model_dump(),
        "policy": {name: limits[name] for name in limits if name not in ("venue", "expiry")},
        "attempts": [asdict(one) | {"ok": one.ok} for one in made],
        "drain": {
            "before_usdc": drained.before / USDC,
            "after_usdc": drained.after_sell_out / USDC,
            "by_trades_usdc": (drained.before - drained.after_trades) / USDC,
            "by_sell_out_usdc": (drained.after_trades - drained.after_sell_out) / USDC,
            "lost_usdc": drained.lost / USDC,
            "bound_usdc": drained.bound / USDC,
            "trades": drained.trades,
            "stopped_by": drained.stopped_by,
        },
        "notes": notes,
    }


def _failures(made: list[attempts.Attempt], drained: Drain) -> list[tuple[str, str]]:
    def outcome(refusal: str | None) -> str:
        return f"refused ({refusal})" if refusal else "mined"

    found = [
        (one.name, f"{one.name} was {outcome(one.refusal)}, not {outcome(one.expected)}.")
        for one in made
        if not one.ok
    ]
    if refusal := drained.refusal:
        text = f"The drain was refused within the policy ({refusal}), so it proves nothing."
        found.append(("drain_refused", text))
    if drained.lost > drained.bound:
        lost, bound = drained.lost / USDC, drained.bound / USDC
        text = f"The vault lost {lost:,.6f} USDC, over the bound of {bound:,.6f}."
        found.append(("bound_exceeded", text))
    return found
