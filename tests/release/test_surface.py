"""The program is held to surface.toml, and some sources to their code hashes."""

import copy

import pytest
from eth_utils import keccak

from assay import sandbox
from release import pin, program, surface, tour

pytestmark = pytest.mark.xdist_group("release")

OF_SLOW_COMMANDS = {
    surface.answer_section(program.command_of(one.line.split()), one.status)
    for one in tour.SLOW_COMMANDS
}


def pinned(is_wanted):
    return {section: facts for section, facts in pin.read().items() if is_wanted(section)}


def test_commands_routes_contracts_settings_and_names_are_as_promised():
    pin.hold(pinned(lambda one: not one.startswith("JSON")), surface.declared())


def test_the_fields_of_answers_are_as_promised(in_json, on_the_web):
    quick = pinned(lambda one: one.startswith("JSON") and one not in OF_SLOW_COMMANDS)
    pin.hold(quick, surface.answered(in_json + on_the_web))


@pytest.mark.slow
def test_the_fields_of_the_slow_commands_answers_are_as_promised(slow_in_json):
    pin.hold(pinned(OF_SLOW_COMMANDS.__contains__), surface.answered(slow_in_json))


def test_every_command_takes_json_and_has_an_answer_pinned():
    """The tour reads all of stdout as one value, so to be pinned is to have printed no more."""
    promised = pin.read()
    for name, command in program.commands().items():
        assert "--json" in map(program.name_of, command.params), name
        assert surface.answer_section(name) in promised, name


@pytest.mark.parametrize(
    ("section", "change", "said"),
    [
        ("command backtest", {"--fit": None}, "(?s)breaks a promise.*--fit is gone"),
        ("command backtest", {"--cash": "float, default 1"}, "(?s)breaks a promise.*--cash was"),
        ("command backtest", {"requires": "--cash"}, "(?s)breaks a promise.*requires was"),
        ("JSON of backtest", {"fills[].fee": "string"}, "(?s)breaks a promise.*fee was 'number'"),
        ("contract PolicyGuard", {"code": "0x00"}, "every released vault"),
        ("command backtest", {"--new": "bool"}, "make surface.*\n.*backtest: --new"),
    ],
)
def test_a_removal_or_change_cites_the_promise_and_an_addition_asks_for_one(section, change, said):
    promised = pin.read()
    pin.hold(promised, found := copy.deepcopy(promised))
    found[section] = {
        name: one for name, one in (found[section] | change).items() if one is not None
    }
    with pytest.raises(AssertionError, match=said):
        pin.hold(promised, found)


PLAIN = (
    "class Strategy:\n    n = 6\n\n    def on_bar(self, bar):\n        return bar.hour < self.n\n"
)
ORNATE = (
    'class Strategy:\n\t"""Née à Paris."""\n\n\tfast, slow = 10, 50  # bars\n\tband: float = -0.5\n'
    "\n\tdef on_bar(self, bar):\n\t\treturn None  \n"
)


@pytest.mark.parametrize(
    ("typed", "parameters", "market", "code_hash"),
    [
        (PLAIN, None, None, "0x1d8609b8cef2a97ae1267f98d3bc2c8e5b34b30041c976c158d5d44d6644e92a"),
        (
            "\ufeff```python\r\n" + PLAIN.replace("\n", "\r\n") + "```",
            None,
            None,
            "0x1d8609b8cef2a97ae1267f98d3bc2c8e5b34b30041c976c158d5d44d6644e92a",
        ),
        (PLAIN, None, "ETH", "0x80c2d3dcb89c792b7e933a3ce0a8e4b6e54fb6414a2a5043c3ba3795803aa8b6"),
        (
            ORNATE,
            None,
            "EUR-USD",
            "0x5b9bc2e5b5f3ec8fb251ba19b791d37fb9e9d8a08ae6780030899d0449b00ac5",
        ),
        (
            ORNATE,
            {"slow": 200, "band": 1e-05},
            "ETH",
            "0x132b8a7764f45ccd170e3ef57e275fec63b1dd2c51470f71f5c8b0824e261d52",
        ),
    ],
    ids=["plain", "pasted", "with a market", "ornate", "with parameters"],
)
def test_a_source_keeps_the_code_hash_that_a_chain_knows_it_by(
    typed, parameters, market, code_hash
):
    baked = sandbox.check(typed, parameters, market)
    assert baked.code_hash == "0x" + keccak(baked.source.encode()).hex()
    assert baked.code_hash == code_hash, f"{pin.PROMISE} It now bakes as:\n{baked.source}"
