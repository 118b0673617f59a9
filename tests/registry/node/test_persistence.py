import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from eth_account import Account
from web3.exceptions import Web3RPCError

from assay.registry.chain.node import CHAIN_ID

KEYS = [bytes([n]) * 32 for n in (1, 2, 3, 4)]
GENESIS = {Account.from_key(key).address: 10**18 for key in KEYS}
SINK = "0x" + "11" * 20
SENDER = f"""
import pathlib, sys
from web3 import Web3
from assay.registry.chain.node import DevProvider
print("ready", flush=True)
raws = sys.stdin.read().split()
w3 = Web3(DevProvider(pathlib.Path(sys.argv[1]), clock=lambda: 1, genesis={GENESIS}))
for raw in raws:
    print(w3.eth.send_raw_transaction(raw).to_0x_hex(), flush=True)
"""


def payments(key, count):
    fields = {"chainId": CHAIN_ID, "to": SINK, "value": 1, "gas": 21_000, "gasPrice": 10**9}
    signed = (Account.sign_transaction({**fields, "nonce": n}, key) for n in range(count))
    return [transaction.raw_transaction.to_0x_hex() for transaction in signed]


def sender_process(path):
    command = [sys.executable, "-c", SENDER, str(path)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def feed(process, raws):
    process.stdin.write(" ".join(raws))
    process.stdin.close()


def assert_one_chain_of_payments(w3, count):
    assert w3.eth.block_number == w3.eth.get_balance(SINK) == count
    blocks = [w3.eth.get_block(number) for number in range(count + 1)]
    assert all(child.parentHash == parent.hash for parent, child in pairwise(blocks))


def test_reopening_keeps_everything_and_ignores_a_new_genesis(w3, connect, probe, transact, bob):
    receipt = transact(probe.functions.note(1, 7))
    head = w3.eth.get_block("latest")
    w3.provider.close()
    reopened = connect({bob.address: 5})
    assert reopened.eth.get_block("latest") == head
    assert reopened.eth.get_transaction_receipt(receipt.transactionHash) == receipt
    assert reopened.eth.contract(probe.address, abi=probe.abi).functions.slots(1).call() == 7
    assert reopened.eth.get_balance(bob.address) == 0


@pytest.mark.slow
def test_two_processes_create_and_share_one_chain(path, connect):
    with sender_process(path) as first, sender_process(path) as second:
        assert first.stdout.readline() == second.stdout.readline() == "ready\n"
        feed(first, payments(KEYS[0], 25))
        feed(second, payments(KEYS[1], 25))
        assert (first.wait(), second.wait()) == (0, 0)
    assert_one_chain_of_payments(connect(), 50)


def test_threads_share_a_provider_and_providers_share_a_file(connect):
    clients = [connect(GENESIS), connect(GENESIS)] * 2

    def pay(client, key):
        for raw in payments(key, 10):
            client.eth.send_raw_transaction(raw)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(pay, clients, KEYS))
    assert_one_chain_of_payments(clients[0], 40)


def test_a_kill_loses_nothing_that_was_acknowledged(path, connect):
    raws = payments(KEYS[0], 300)
    with sender_process(path) as process:
        assert process.stdout.readline() == "ready\n"
        feed(process, raws[:-1])
        acknowledged = [process.stdout.readline().strip() for _ in range(10)]
        process.send_signal(signal.SIGKILL)
        acknowledged += process.stdout.read().split()
    w3 = connect()
    assert all(w3.eth.get_transaction_receipt(key).status == 1 for key in acknowledged)
    mined = w3.eth.block_number
    w3.eth.send_raw_transaction(raws[mined])
    assert_one_chain_of_payments(w3, mined + 1)


def test_reads_and_refusals_leave_the_file_alone(w3, connect, path, probe, transact, sign, clock):
    def contents():
        return path.read_bytes(), path.with_name(f"{path.name}-wal").read_bytes()

    before = contents()
    clock.now += 100
    probe.functions.note(1, 1).call()
    probe.functions.note(1, 1).estimate_gas()
    w3.eth.get_logs({"fromBlock": 0})
    connect().eth.get_block("pending")
    with pytest.raises(Web3RPCError, match="nonce too high"):
        w3.eth.send_raw_transaction(sign(nonce=9))
    assert contents() == before
    transact(probe.functions.note(1, 1))
    assert contents() != before
