"""What a file cannot prove, though every check holds."""

from assay.factory.audit.case import Case
from assay.factory.home import REPLAY, SIMULATED, SYNTHETIC_LIQUIDITY
from assay.sandbox.bars import iso


def cannot_prove(case: Case, *, on_chain: bool) -> list[str]:
    export, labels = case.export, {*case.export.labels, *case.evidence.labels}
    last_bar = iso(case.bars.time[min(case.stop, len(case.bars)) - 1])
    said = {
        "That any of this is on a chain. The file names its own signers, so anyone could have "
        "made all of it, with any dates and trades. Check it with --rpc URL.": not on_chain,
        "That the node is honest, or that this is the operator's only registry. Use a node that "
        "you trust: the dev chain is its operator's own, who can rewrite it.": on_chain,
        "That the bars are the market's true prices, or the costs its true costs. Compare them "
        "with a source of your own.": SIMULATED not in labels,
        "Anything about a real market: these prices are SIMULATED.": SIMULATED in labels,
        "That the forward bars were unseen: in a REPLAY they were history already.": (
            REPLAY in labels
        ),
        "That a real venue would have filled these trades: this pool is SYNTHETIC LIQUIDITY.": (
            SYNTHETIC_LIQUIDITY in labels
        ),
        "That the trials and openings are all that were made, or that the author had not seen "
        "the history. What rests on other trials, such as a fit, is not recomputed.": True,
        "That the vault could not have traded where a receipt has no transaction.": any(
            one.transaction is None for one in export.receipts
        ),
        "That the post-mortem's words are true. Only the paper record's rules are recomputed.": (
            export.demotion is not None
        ),
        f"That an edge will last, or what has happened since the bar of {last_bar}.": True,
    }
    return [sentence for sentence, applies in said.items() if applies]
