import subprocess
import sys

import pytest

from assay.contracts import NAMES, load


@pytest.mark.parametrize("name", NAMES)
def test_every_contract_compiles_within_the_code_size_limit(name):
    assert 0 < len(load(name).bytecode) <= 24_576
    assert [entry["type"] for entry in load(name).abi].count("constructor") == 1


def test_an_artifact_is_worked_out_once():
    assert load("PriceOracle") is load("PriceOracle")
    assert load("PriceOracle").abi is load("PriceOracle").abi
    assert load("PriceOracle").bytecode is load("PriceOracle").bytecode


def test_an_unknown_name_is_refused_with_the_choices():
    with pytest.raises(ValueError, match=r"no contract 'refusals'\. Choose from PolicyGuard"):
        load("refusals")


def test_the_compiler_is_imported_late_and_the_abi_generates_no_code():
    script = """
import sys
from assay.contracts import load
artifact = load("PriceOracle")
print("vyper" in sys.modules)
from vyper.codegen import module
generate, calls = module.generate_ir_for_module, []
module.generate_ir_for_module = lambda tree: calls.append(1) or generate(tree)
artifact.abi
print(len(calls))
artifact.bytecode
print(len(calls))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == ["False", "0", "1"]
