from pathlib import Path
from types import SimpleNamespace

import pytest
import vyper
from eth_account import Account
from web3 import Web3

from assay.registry.chain.node import CHAIN_ID, DevProvider


@pytest.fixture(scope="session")
def alice():
    return Account.from_key(b"\x01" * 32)


@pytest.fixture(scope="session")
def bob():
    return Account.from_key(b"\x02" * 32)


@pytest.fixture
def clock():
    return SimpleNamespace(now=1_500_000_000)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "chain.sqlite"


@pytest.fixture
def connect(path, clock, alice):
    providers = []

    def connect(genesis=None):
        genesis = genesis or {alice.address: 10**18}
        providers.append(DevProvider(path, clock=lambda: clock.now, genesis=genesis))
        return Web3(providers[-1])

    yield connect
    for provider in providers:
        provider.close()


@pytest.fixture
def w3(connect):
    return connect()


@pytest.fixture
def sign(w3, alice, bob):
    """Alice's next transaction: by default one wei to Bob. A field set to None is left out."""

    def sign(**changes):
        fields = {
            "chainId": CHAIN_ID,
            "nonce": w3.eth.get_transaction_count(alice.address),
            "to": bob.address,
            "value": 1,
            "gas": 21_000,
            "maxFeePerGas": 2 * 10**9,
            "maxPriorityFeePerGas": 0,
        } | changes
        if "gasPrice" in fields:
            del fields["maxFeePerGas"], fields["maxPriorityFeePerGas"]
        given = {name: value for name, value in fields.items() if value is not None}
        return alice.sign_transaction(given).raw_transaction

    return sign


@pytest.fixture
def send(w3, sign):
    return lambda **changes: w3.eth.get_transaction_receipt(
        w3.eth.send_raw_transaction(sign(**changes))
    )


@pytest.fixture
def transact(send, alice):
    """Sends a contract call with the gas and fees that web3 works out from the node."""

    def transact(function, **changes):
        fields = function.build_transaction({"from": alice.address, **changes})
        return send(**fields)

    return transact


@pytest.fixture(scope="session")
def probe_artifact():
    source = Path(__file__).with_name("Probe.vy").read_text()
    return vyper.compile_code(source, output_formats=["abi", "bytecode"])


@pytest.fixture
def deploy_probe(w3, transact, probe_artifact):
    factory = w3.eth.contract(abi=probe_artifact["abi"], bytecode=probe_artifact["bytecode"])
    return lambda: factory(transact(factory.constructor()).contractAddress)


@pytest.fixture
def probe(deploy_probe):
    return deploy_probe()
