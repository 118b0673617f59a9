"""Hold a file against the registry, which its operator cannot rewrite."""

from web3 import Web3

from assay.factory.audit.case import Case, agree, require
from assay.factory.audit.witness import Witness
from assay.registry.ledger import Stage
from assay.sandbox import code_hash as keccak_of
from assay.sandbox.bars import iso

ON_CHAIN = "on chain"
_STAGES = [Stage.PAPER, Stage.READY, Stage.LIVE, Stage.DEMOTED]


def chain_id(case: Case, chain: Witness) -> str:
    # web3 passes on a result that is no number, whose text could hold the URL's key.
    stated, found = case.export.registration.chain_id, int(chain.web3.eth.chain_id)
    agree("the chain's id", stated, found, by="at this RPC address")
    return f"The node is on chain {stated}."


def contracts(case: Case, chain: Witness) -> str:
    registry = chain.registry.address
    require(
        chain.has_code_of("StrategyRegistry", chain.registry),
        f"{registry} does not hold this Assay's StrategyRegistry.",
    )
    require(chain.record["stage"], f"The registry {registry} does not know this code hash.")
    if stated := case.export.vault:
        agree("the vault", stated.address.lower(), chain.record["vault"].lower(), by=ON_CHAIN)
    if (vault := chain.vault) is None:
        return f"The registry {registry} has Assay's code."
    require(
        chain.has_code_of("PolicyGuard", vault),
        f"{vault.address} does not hold this Assay's PolicyGuard.",
    )
    views = vault.functions
    agree("the vault's registry", registry, views.registry().call(), by=ON_CHAIN)
    agree("its hash", case.export.code_hash, Web3.to_hex(views.codeHash().call()), by=ON_CHAIN)
    agree("its bar's seconds", case.export.bar_seconds, views.barSeconds().call(), by=ON_CHAIN)
    return f"The registry {registry} and its vault {vault.address} have Assay's code."


def signers(case: Case, chain: Witness) -> str:
    export, registrar = case.export, chain.registry.functions.registrar().call()
    agree("the registrar", export.registration.registrar.lower(), registrar.lower(), by=ON_CHAIN)
    if export.vault is None or chain.vault is None:
        return "The key that sealed the file is the registry's registrar."
    trader = chain.vault.functions.trader().call()
    agree("the trading key", export.vault.trader.lower(), trader.lower(), by=ON_CHAIN)
    return "The keys in the file are the registry's registrar and the vault's trader."


def registration(case: Case, chain: Witness) -> str:
    """By the block and its log: a registry could have been deployed with a record filled in."""
    export, block = case.export, chain.record["registeredBlock"]
    logs = chain.registry.events.StrategyRegistered.get_logs(
        {"codeHash": bytes.fromhex(export.code_hash[2:])}, block, block
    )
    require(
        [log["args"]["evidenceHash"] for log in logs] == [chain.record["evidenceHash"]],
        f"Block {block:,} has no log of this registration.",
    )
    time = chain.time_of(block)
    agree("the registration's time", iso(export.registration.time), iso(time), by=ON_CHAIN)
    found = f"It was registered in block {block:,}, at {iso(time)}"
    if not export.paper.standing.bars or case.first_forward_bar >= len(case.bars):
        return f"{found}, and has no forward bar yet."
    opening = iso(case.bars.time[case.first_forward_bar])
    return f"{found}. The first forward bar opens later, at {opening}."


def evidence(case: Case, chain: Witness) -> str:
    export, entry = case.export, chain.entry
    agree("the trial count", export.trials, entry.trials, by=ON_CHAIN)
    agree("the evidence hash", keccak_of(export.evidence), entry.evidence_hash, by=ON_CHAIN)
    if (text := export.paper.forward_evidence) is not None:
        held = Web3.to_hex(chain.record["forwardEvidenceHash"])
        agree("the forward evidence's hash", keccak_of(text), held, by=ON_CHAIN)
    if export.vault is not None or entry.vault is None:  # A vault may add a label.
        agree("the labels", ", ".join(export.labels), ", ".join(entry.labels), by=ON_CHAIN)
    return "The registry holds this evidence, and so these thresholds, trials and labels."


def stage(case: Case, chain: Witness) -> str:
    """The chain may have moved on since the file was made, but not before."""
    export, entry = case.export, chain.entry
    require(
        _STAGES.index(entry.stage) >= _STAGES.index(Stage(export.stage)),
        f"The file gives its stage as {export.stage}; on chain, it is only {entry.stage}.",
    )
    if export.demotion is not None:
        require(export.demotion.post_mortem == entry.reason, "The chain has another post-mortem.")
    elif entry.stage == Stage.DEMOTED:
        time = chain.time_of(chain.record["postMortemBlock"])
        require(
            time >= export.exported_at,
            f"It was demoted on chain at {iso(time)}, before the file was made, which omits that.",
        )
    if export.vault is None and chain.moves:
        time = chain.time_of(chain.moves[0].block)
        require(
            time >= export.exported_at and export.stage != Stage.DEMOTED,
            f"Its vault {entry.vault} was in use by {iso(time)}, and the file omits it.",
        )
    if entry.stage != export.stage:
        return f"Since the file was made it has gone from {export.stage} to {entry.stage}."
    return f"It is {entry.stage} on chain too."
