import json

import pytest

ADDRESS = "0x" + "11" * 20


def request(method, *params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": list(params)}


def test_the_node_describes_itself_and_holds_no_keys(w3):
    assert w3.is_connected()
    assert (w3.eth.chain_id, w3.net.version, list(w3.eth.accounts)) == (31337, "31337", [])
    assert w3.eth.gas_price == w3.eth.get_block(0).baseFeePerGas + w3.eth.max_priority_fee


@pytest.mark.parametrize(
    "method",
    [
        "eth_sendTransaction",
        "eth_sign",
        "personal_unlockAccount",
        "evm_mine",
        "evm_setNextBlockTimestamp",
        "evm_revert",
        "anvil_setBalance",
        "hardhat_impersonateAccount",
        "__init__",
    ],
)
def test_signing_cheat_and_unknown_methods_do_not_exist(w3, method):
    assert w3.provider.make_request(method, [])["error"]["code"] == -32601
    assert w3.provider.make_request("eth_blockNumber", [])["result"] == "0x0"


@pytest.mark.parametrize(
    ("payload", "code"),
    [
        (None, -32600),
        ([], -32600),
        ({"method": ["eth_chainId"]}, -32600),
        ({"method": "eth_chainId", "params": {}}, -32602),
        (request("eth_chainId", 1), -32602),
        (request("eth_getBalance"), -32602),
        (request("eth_getBalance", "0x11"), -32602),
        (request("eth_getBalance", ADDRESS, "yesterday"), -32602),
        (request("eth_getBalance", ADDRESS, {}), -32602),
        (request("eth_getBalance", ADDRESS, "0x5"), -32000),
        (request("eth_getBlockByNumber", "0x" + "f" * 20, False), -32602),
        (request("eth_getBlockByNumber", "0x0", "yes"), -32602),
        (request("eth_getStorageAt", ADDRESS, "0x1" + "0" * 64), -32602),
        (request("eth_call", []), -32602),
        (request("eth_call", {"data": "0x1"}), -32602),
        (request("eth_call", {"value": -1}), -32602),
        (request("eth_call", {"chainId": "0x1"}), -32602),
        (request("eth_call", {"accessList": [{}]}), -32602),
        (request("eth_call", {"data": "0xfe"}), -32000),
        (request("eth_sendRawTransaction", 5), -32602),
        (request("eth_getLogs", {"topics": "0x"}), -32602),
        (request("eth_getLogs", {"fromBlock": "0x2", "toBlock": "0x1"}), -32602),
        (request("eth_feeHistory", -1, "latest"), -32602),
    ],
)
def test_a_malformed_request_gets_an_error_and_no_exception(w3, payload, code):
    assert w3.provider.handle(payload)["error"]["code"] == code


def test_a_batch_is_answered_in_order_in_plain_json(w3, send):
    send()
    batch = [request("eth_getBlockByNumber", tag, True) for tag in ("0x1", "0x2")]
    block, missing, refused = json.loads(json.dumps(w3.provider.handle([*batch, 5])))
    assert (block["id"], block["result"]["transactions"][0]["value"]) == (7, "0x1")
    assert (missing["result"], refused["error"]["code"]) == (None, -32600)


def test_web3_can_batch(w3, alice):
    with w3.batch_requests() as batch:
        batch.add(w3.eth.get_balance(alice.address))
        batch.add(w3.eth.get_transaction_count(alice.address))
        assert batch.execute() == [10**18, 0]


def test_a_closed_provider_answers_with_an_error(w3):
    w3.provider.close()
    assert w3.provider.make_request("eth_blockNumber", [])["error"]["code"] == -32603
