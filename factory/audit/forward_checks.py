"""Replay the source over the forward bars, and hold its paper record to the gate again."""

from dataclasses import asdict
from itertools import zip_longest

from assay.factory.audit import reading
from assay.factory.audit.case import Case, Mismatch, agree, require
from assay.factory.scoring.forward import e_text
from assay.factory.trading import paper
from assay.registry.ledger import Stage
from assay.sandbox import Bars, Decisions
from assay.sandbox.bars import iso
from assay.sandbox.modes import versions

_PAPER_RULES = ("drawdown", "edge_gone", "not_reproducing", "unproven")


def forward_decisions(
    decisions: Decisions, bars: Bars, registered_at: int
) -> list[tuple[int, float]]:
    """All that paper acts on. What was decided before, on sealed bars too, is left out."""
    first = paper.first_forward_bar(bars, registered_at)
    if decisions.stop <= first:
        return []
    later = decisions.bars >= first
    changes = zip(
        bars.time[decisions.bars[later]].tolist(), decisions.targets[later].tolist(), strict=True
    )
    return [(int(bars.time[first - 1]), decisions.target_at(first - 1)), *changes]


def replay(case: Case) -> str:
    export = case.export
    require(
        case.first_forward_bar >= case.evidence.bar_count,
        "It was registered before the last of the bars that it was judged on.",
    )
    found = forward_decisions(case.decisions, case.bars, export.registration.time)
    for stated, again in zip_longest(export.paper.decisions, found):
        if stated != again:
            raise Mismatch(
                f"The file has {_decision(stated)} where the source gives {_decision(again)}."
                + _other_versions(case)
            )
    return (
        f"Run in the jail over {case.decisions.stop:,} bars, the source gives the file's "
        f"{len(found):,} forward decisions."
    )


def forward_gate(case: Case) -> str:
    export, record = case.export, case.record
    now = paper.standing(record)
    agree("standing", export.paper.standing.model_dump(), asdict(now))
    found = f"After {now.bars:,} forward bars and {now.fills:,} fills, E is {e_text(now.e_value)}."
    return " ".join(filter(None, (found, _passing(case), _ending(case))))


def _passing(case: Case) -> str:
    export, record, text = case.export, case.record, case.export.paper.forward_evidence
    ready_at, breach, vault = record.ready_at, record.breach, export.vault
    if text is None:
        require(
            export.stage in (Stage.PAPER, Stage.DEMOTED) and vault is None,
            "It is past the stage of paper, with no evidence of having passed the forward gate.",
        )
        return "It has not passed the gate." if ready_at is None else "Its pass is not on record."
    if ready_at is None or (breach is not None and breach.bar <= ready_at):
        raise Mismatch("The file says that it passed the forward gate; recomputed, it has not.")
    seen = case.bars[: case.first_forward_bar + ready_at + 1]
    found = {"bar": iso(seen.time[-1]), "bars_digest": seen.digest()}
    stated = reading.parse(text, "its forward evidence")
    agree("forward_evidence", stated, found | asdict(paper.standing(record, ready_at + 1)))
    require(export.stage != Stage.PAPER, "It passed the forward gate, yet its stage is paper.")
    funded = vault.first_bar if vault else None
    require(funded or export.stage != Stage.LIVE, "It is live, yet no vault was funded.")
    require(
        funded is None or funded >= seen.time[-1],
        "Its vault was funded before it passed the forward gate.",
    )
    return f"It passed the gate at the bar of {found['bar']}."


def _ending(case: Case) -> str | None:
    export, breach, times = case.export, case.record.breach, case.record.account.bars.time
    demotion = export.demotion
    require(
        (demotion is not None) == (export.stage == Stage.DEMOTED),
        "A strategy has a post-mortem if it was demoted, and only then.",
    )
    if breach is not None:
        met = f"It met the demotion rule {breach.rule} at the bar of {iso(times[breach.bar])}"
        require(breach.bar == len(times) - 1, f"{met}, yet it kept its seat.")
        if demotion is not None and demotion.rule in _PAPER_RULES:
            agree("the rule that demoted it", demotion.rule, breach.rule)
        return f"{met}."
    if demotion is None:
        return None
    by_its_vault = demotion.rule == "drawdown" and export.vault is not None
    require(
        demotion.rule not in _PAPER_RULES or by_its_vault,
        f"It was demoted by the rule {demotion.rule}; recomputed, it met no rule.",
    )
    return f"It was demoted ({demotion.rule}), though its paper record met no rule."


def _decision(one: tuple[int, float] | None) -> str:
    return "no more decisions" if one is None else f"the target {one[1]!r} at {iso(one[0])}"


def _other_versions(case: Case) -> str:
    if case.evidence.versions == versions():
        return ""
    return f" It was first run with {case.evidence.versions!s:.100}, and now with {versions()}."
