from collections import namedtuple

import boa
import pytest

LIVE_HASH = b"c" * 32
HASH, EVIDENCE, FORWARD = b"h" * 32, b"e" * 32, b"f" * 32
NOBODY = "0x" + "00" * 20
WAD = 10**18
Record = namedtuple(
    "Record", "stage evidence forward trials labels vault allocation at block post_mortem_block"
)


@pytest.fixture
def registry(market):
    return market.registry


def record(registry, code_hash):
    return Record(*registry.record(code_hash))


def test_a_registration_is_recorded_and_listed(registry, who, refused, events):
    assert record(registry, HASH).stage == 0
    registry.register(HASH, EVIDENCE, 42, "synthetic", sender=who.registrar)
    assert events(registry, "StrategyRegistered")[0][1:] == (HASH, EVIDENCE, 42, "synthetic")
    now, block = boa.env.timestamp, boa.env.evm.patch.block_number
    expected = Record(1, EVIDENCE, bytes(32), 42, "synthetic", NOBODY, 0, now, block, 0)
    assert record(registry, HASH) == expected
    assert [registry.hashAt(i) for i in range(registry.count())] == [LIVE_HASH, HASH]
    with refused("no_such_index"):
        registry.hashAt(2)


def test_graduation_keeps_both_evidence_hashes_and_replaces_the_labels(market, registry, who):
    vault = market.ready(HASH)
    assert record(registry, HASH).stage == 2
    registry.graduate(HASH, vault.address, "probation", sender=who.owner)
    assert record(registry, HASH)[:6] == (3, EVIDENCE, FORWARD, 7, "probation", vault.address)


def test_stages_cannot_be_skipped_or_repeated(market, registry, who, refused):
    vault = market.new_vault(code_hash=HASH)
    with refused("not_registered"):
        registry.markReady(HASH, FORWARD, sender=who.registrar)
    with refused("not_registered"):
        registry.demote(HASH, "why", sender=who.registrar)
    registry.register(HASH, EVIDENCE, 1, "", sender=who.registrar)
    with refused("already_registered"):
        registry.register(HASH, EVIDENCE, 1, "", sender=who.registrar)
    with refused("not_ready"):
        registry.graduate(HASH, vault.address, "", sender=who.owner)
    registry.markReady(HASH, FORWARD, sender=who.registrar)
    with refused("not_paper"):
        registry.markReady(HASH, FORWARD, sender=who.registrar)
    with refused("not_live"):
        vault.fund(1, sender=who.owner)
    registry.graduate(HASH, vault.address, "", sender=who.owner)
    with refused("not_ready"):
        registry.graduate(HASH, vault.address, "", sender=who.owner)


def test_graduation_needs_a_vault_of_this_hash_and_registry(market, deploy, who, refused):
    vault = market.ready(HASH)
    elsewhere = deploy("StrategyRegistry", who.owner, who.registrar, 0, 0)
    for reason, address in [
        ("not_a_contract", who.stranger),
        ("wrong_code_hash", market.vault.address),
        ("wrong_registry", market.new_vault(registry=elsewhere, code_hash=HASH).address),
    ]:
        with refused(reason):
            market.registry.graduate(HASH, address, "", sender=who.owner)
    market.registry.graduate(HASH, vault.address, "", sender=who.owner)


def test_demotion_publishes_the_whole_post_mortem(market, registry, who, events):
    boa.env.time_travel(blocks=5)
    registry.demote(LIVE_HASH, "x" * 4096, sender=who.registrar)
    assert events(registry, "StrategyDemoted")[0][1:] == (LIVE_HASH, "x" * 4096)
    after = record(registry, LIVE_HASH)
    assert (after.stage, after.vault) == (4, market.vault.address)
    assert after.post_mortem_block == boa.env.evm.patch.block_number
    assert (registry.liveCount(), registry.liveCapital()) == (0, 0)


def test_demoting_a_hash_with_no_vault_frees_nothing(market, registry, who):
    market.ready(HASH)
    registry.demote(HASH, "why", sender=who.registrar)
    assert (registry.liveCount(), registry.liveCapital()) == (1, 1_000 * WAD)


def test_demotion_is_final(market, registry, who, refused):
    market.demote()
    with refused("already_registered"):
        registry.register(LIVE_HASH, EVIDENCE, 1, "", sender=who.registrar)
    for attempt in [
        lambda: registry.markReady(LIVE_HASH, FORWARD, sender=who.registrar),
        lambda: registry.graduate(LIVE_HASH, market.vault.address, "", sender=who.owner),
        lambda: market.fund(1),
        market.open_term,
        market.demote,
    ]:
        with refused("demoted"):
            attempt()


def test_a_post_mortem_follows_a_vaults_demotion_exactly_once(market, registry, refused, events):
    market.trade(True, 1_000 * 10**6)
    market.move(1_000)
    market.vault.demoteOnDrawdown()
    assert registry.postMortemDue(LIVE_HASH)
    first_block = record(registry, LIVE_HASH).post_mortem_block
    assert first_block == boa.env.evm.patch.block_number
    boa.env.time_travel(blocks=3)
    market.demote()
    assert events(registry, "StrategyDemoted")[0].reason == "It stopped working."
    last_block = record(registry, LIVE_HASH).post_mortem_block
    assert first_block < last_block == boa.env.evm.patch.block_number
    assert (registry.liveCount(), registry.postMortemDue(LIVE_HASH)) == (0, False)
    with refused("demoted"):
        market.demote()


def test_a_registry_needs_both_roles(deploy, who, refused):
    for roles in [(NOBODY, who.registrar), (who.owner, NOBODY)]:
        with refused("zero_address"):
            deploy("StrategyRegistry", *roles, 1, 1)
    deploy("StrategyRegistry", who.owner, who.registrar, 1, 1)
