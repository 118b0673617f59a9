"""What a language model is told. It is given results on the search span, and nothing sealed."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from assay.factory.search.population import Member
from assay.factory.search.redaction import Redactor
from assay.sandbox import Costs, Problem
from assay.sandbox.bars import interval_name
from assay.strategies import language_reference

Messages = list[dict[str, str]]

_QUOTED_CHARS, _PROBLEMS_TOLD = 6_000, 8
_ANSWER = "Answer with the whole strategy in one ```python block, and nothing else."
# A post-mortem's own sentence can hold a figure from the holdout, or an operator's words.
_CAUSES = {
    "drawdown": "fell much further than it ever had",
    "edge_gone": "lost its edge",
    "not_reproducing": "lost on most bars",
    "unproven": "traded too little or gained too little to prove itself",
    "fault": "crashed",
}


class Task(StrEnum):
    MECHANISM = "mechanism"
    CHANGE = "change"
    IDEA = "idea"


@dataclass(frozen=True)
class Briefing:
    """`demotions` are pairs of a family and the rule that it met."""

    bar_seconds: int
    costs: Costs
    parents: Sequence[Member]
    rejections: Sequence[Problem]
    demotions: Sequence[tuple[str, str]]


def opening(task: Task, briefing: Briefing, redactor: Redactor, idea: str | None) -> Messages:
    """A change is to the first of the parents."""
    cost_bps = briefing.costs.fee_bps + briefing.costs.slippage_bps
    parts = [
        f"Bars last {interval_name(briefing.bar_seconds)}, and each fill costs {cost_bps:g} basis "
        "points. After costs, a strategy must beat both cash and simply holding the market. It "
        "should trade in most weeks."
    ]
    parts += (_parent(n, one, redactor) for n, one in enumerate(briefing.parents, 1))
    if briefing.rejections:
        mistakes = (f"- {redactor.prose(one.message)}" for one in briefing.rejections)
        parts.append("\n".join(["Recent strategies were rejected for these mistakes:", *mistakes]))
    causes = [
        f"- One of the {kind} kind {_CAUSES[rule]}."
        for kind, rule in briefing.demotions
        if rule in _CAUSES
    ]
    if causes:
        parts.append(
            "\n".join(["These passed on history, and then failed on new prices:", *causes])
        )
    asked = {
        Task.MECHANISM: "Write a strategy with a new mechanism, unlike any shown above.",
        Task.CHANGE: "Improve strategy 1 by changing its logic. New numbers are not enough.",
        Task.IDEA: f"Write a strategy for this idea: {redactor.prose(idea or '')}",
    }
    return [
        {"role": "system", "content": f"You write trading strategies.\n\n{language_reference()}"},
        {"role": "user", "content": "\n\n".join([*parts, asked[task], _ANSWER])},
    ]


def repair(first: Messages, code: str, problems: Sequence[Problem], redactor: Redactor) -> Messages:
    """Only the latest attempt is quoted, so that repairs do not outgrow a small context."""
    told = [f"- {redactor.prose(str(one))}" for one in problems[:_PROBLEMS_TOLD]]
    return [
        *first,
        {"role": "assistant", "content": f"```python\n{code[:_QUOTED_CHARS]}```"},
        {"role": "user", "content": "\n".join(["It was rejected:", *told, "", _ANSWER])},
    ]


def again(first: Messages, *, cut_off: bool) -> Messages:
    """After a reply that held no whole strategy."""
    note = "Keep it short: a long answer is cut off." if cut_off else "Begin with ```python."
    return [*first[:-1], first[-1] | {"content": f"{first[-1]['content']} {note}"}]


def _parent(number: int, member: Member, redactor: Redactor) -> str:
    profile = member.profile
    return (
        f"Strategy {number} has Sharpe ratio {profile.sharpe:.2f} on the search span. Its mean "
        f"exposure is {profile.exposure:.0%}, and it holds for {profile.holding_bars:.0f} bars.\n"
        f"```python\n{redactor.source(member.strategy.source)[:_QUOTED_CHARS]}\n```"
    )
