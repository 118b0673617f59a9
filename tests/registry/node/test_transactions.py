import pytest
import rlp
from web3.exceptions import ContractLogicError, TransactionNotFound, Web3RPCError

GWEI = 10**9
ACCESS_LIST = [{"address": "0x" + "11" * 20, "storageKeys": ["0x" + "00" * 32]}]


@pytest.mark.parametrize(
    ("fields", "type_", "price_wei"),
    [
        ({"gasPrice": 3 * GWEI}, 0, 3 * GWEI),
        ({"gasPrice": GWEI, "accessList": ACCESS_LIST, "gas": 30_000}, 1, GWEI),
        ({"maxPriorityFeePerGas": 5}, 2, GWEI + 5),
    ],
)
def test_each_type_is_mined_and_charged(w3, send, alice, bob, fields, type_, price_wei):
    receipt = send(**fields)
    assert (receipt.status, receipt.type, receipt.effectiveGasPrice) == (1, type_, price_wei)
    assert w3.eth.get_balance(alice.address) == 10**18 - 1 - receipt.gasUsed * price_wei
    assert [w3.eth.get_balance(bob.address, block) for block in (0, 1)] == [0, 1]
    found = w3.eth.get_transaction(receipt.transactionHash)
    assert (found["from"], found.to, found.value, found.nonce) == (alice.address, bob.address, 1, 0)
    assert w3.eth.get_block(receipt.blockHash, full_transactions=True).transactions == [found]
    assert w3.eth.get_block(1).transactions == [receipt.transactionHash]
    history = w3.eth.fee_history(5, "latest", [50])
    assert (history.oldestBlock, history.reward) == (0, [[0], [price_wei - GWEI]])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"chainId": 1}, "invalid chain id for signer: have 1 want 31337"),
        ({"chainId": 1, "gasPrice": GWEI}, "invalid chain id for signer: have 1 want 31337"),
        ({"chainId": None, "gasPrice": GWEI}, "only replay-protected"),
        ({"nonce": 0, "value": 2}, "nonce too low"),
        ({"nonce": 2}, "nonce too high"),
        ({"nonce": 0}, "already known"),
        ({"value": 10**18}, r"insufficient funds for gas \* price \+ value"),
        ({"gas": 20_999}, "intrinsic gas too low"),
        ({"gas": 30_000_001}, "exceeds block gas limit"),
        ({"maxFeePerGas": GWEI - 1}, "max fee per gas less than block base fee"),
        ({"maxPriorityFeePerGas": 3 * GWEI}, "max priority fee per gas higher than max fee"),
        ({"to": None, "data": bytes(49_153), "gas": 10**6}, "max initcode size exceeded"),
    ],
)
def test_a_bad_transaction_is_refused_in_geths_words(w3, send, fields, message):
    send()
    with pytest.raises(Web3RPCError, match=message) as caught:
        send(**fields)
    assert caught.value.rpc_response["error"]["code"] == -32000
    assert send().blockNumber == 2


def test_a_broken_signature_or_encoding_is_refused(w3, sign):
    raw = bytes(sign())
    unsigned = rlp.decode(raw[1:])[:-2]
    for broken, message in [
        (raw[:1] + rlp.encode([*unsigned, 0, 0]), "invalid sender"),
        (raw[:-1], "cannot decode"),
        (b"", "cannot decode"),
        (b"\x03" + raw[1:], "transaction type not supported"),
    ]:
        with pytest.raises(Web3RPCError, match=message):
            w3.eth.send_raw_transaction(broken)
    w3.eth.send_raw_transaction(raw)


def test_an_unknown_transaction_is_not_found(w3):
    for lookup in (w3.eth.get_transaction, w3.eth.get_transaction_receipt):
        with pytest.raises(TransactionNotFound):
            lookup(bytes(32))


def test_a_revert_reaches_the_caller_by_name(probe):
    for method in ("call", "estimate_gas"):
        with pytest.raises(ContractLogicError) as caught:
            getattr(probe.functions.note(1, 101), method)()
        assert caught.value.message == "execution reverted: too_large: over 100"
        assert caught.value.data.startswith("0x08c379a0")
        getattr(probe.functions.note(1, 100), method)()


def test_a_reverted_transaction_is_mined_and_changes_nothing(w3, probe, transact, alice):
    receipt = transact(probe.functions.note(1, 101), gas=100_000)
    assert (receipt.status, receipt.logs) == (0, [])
    assert probe.functions.slots(1).call() == 0
    assert w3.eth.get_transaction_count(alice.address) == 2


def test_a_plain_payment_is_estimated_exactly(w3, alice, bob):
    assert w3.eth.estimate_gas({"from": alice.address, "to": bob.address, "value": 1}) == 21_000
    with pytest.raises(Web3RPCError, match="insufficient funds"):
        w3.eth.estimate_gas({"from": bob.address, "to": alice.address, "value": 1})


def test_an_estimate_covers_gas_that_is_refunded(probe, transact):
    transact(probe.functions.fill(1))
    with_refund = transact(probe.functions.fill(0))
    assert with_refund.status == 1
    transact(probe.functions.fill(1))
    assert transact(probe.functions.fill(0), gas=with_refund.gasUsed + 25_000).status == 0


def test_an_estimate_covers_gas_that_deep_calls_hold_back(deploy_probe, transact):
    deep = transact(deploy_probe().functions.descend(20))
    assert deep.status == 1
    assert transact(deploy_probe().functions.descend(20), gas=deep.gasUsed + 25_000).status == 0


def test_a_call_that_runs_out_of_gas_says_so(probe):
    with pytest.raises(Web3RPCError, match=r"gas required exceeds allowance \(30000\)"):
        probe.functions.fill(1).estimate_gas({"gas": 30_000})


def test_code_and_storage_are_readable_at_any_block(w3, probe, transact):
    transact(probe.functions.note(1, 7))
    slot = int.from_bytes(w3.keccak(bytes(32) + (1).to_bytes(32)))
    values = [w3.eth.get_storage_at(probe.address, slot, block) for block in (1, 2)]
    assert values == [bytes(32), (7).to_bytes(32)]
    assert [bool(w3.eth.get_code(probe.address, block)) for block in (0, 1)] == [False, True]
