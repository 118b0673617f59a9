import numpy as np
import pytest
from eth_utils import keccak

from assay import sandbox
from assay.sandbox import InputError, identity
from support import SMA_CROSS, bars_of, found, source


@pytest.mark.parametrize(
    "typed",
    [
        SMA_CROSS,
        SMA_CROSS.replace("\n", "\r\n"),
        SMA_CROSS.replace("\n", "\r"),
        "\ufeff" + SMA_CROSS,
        SMA_CROSS.rstrip(),
        SMA_CROSS + "\n\n",
        f"```python\n{SMA_CROSS}```",
        f"\ufeff\n~~~\n{SMA_CROSS}\n~~~\n\n".replace("\n", "\r\n"),
        f"```py\n{SMA_CROSS}",
        f"{SMA_CROSS}```\n",
    ],
)
def test_the_hash_is_keccak256_of_the_canonical_source(typed):
    strategy = sandbox.check(typed)
    assert strategy.source == SMA_CROSS
    assert strategy.code_hash == "0x" + keccak(SMA_CROSS.encode()).hex()


def test_a_fence_inside_a_docstring_is_part_of_the_source():
    text = '"""Usage:\n```\nassay check\n```\n"""\n' + SMA_CROSS
    assert sandbox.check(text).source == text


def test_prose_after_a_fence_is_refused_at_its_line():
    assert found(f"```\n{SMA_CROSS}```\n\nEnjoy!\n") == [(11, "text_outside_fence")]


@pytest.mark.parametrize("market", [None, "ETH"])
def test_lines_are_those_of_the_file_whatever_was_cut_or_added(market):
    assert found(f"\n```\n{source('return 1 / 0')}```\n", market=market) == [(5, "runtime_error")]
    assert found(f"\n```\n{source('import os')}```\n", market=market) == [(5, "import")]


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"", "empty_source"),
        (b" \r\n\t\n", "empty_source"),
        (b"```python\n```\n", "empty_source"),
        (b"\x89PNG\r\n\x1a\n\x00", "not_text"),
        (b"\x00\x01\x02", "not_text"),
        (SMA_CROSS.encode("utf-16"), "not_text"),
        (b"#" * 100_001, "source_too_large"),
    ],
    ids=range(7),
)
def test_what_is_no_source_is_an_input_error(data, code):
    with pytest.raises(InputError) as caught:
        sandbox.check(identity.decode(data))
    assert [problem.code for problem in caught.value.problems] == [code]


TYPED = '''class Strategy:
    """Ünïcode."""

    # The periods
    é, slow = 10, 50  # é is fast
    stop: float = -0.04
    tiny = 1e-9
    flag = True
    derived = slow * 2

    def on_bar(self, bar):
        print(self.é, self.slow, self.stop, self.derived)
'''


def test_parameters_are_the_number_literals_of_the_class_body():
    assert sandbox.check(TYPED).parameters == {"é": 10, "slow": 50, "stop": -0.04, "tiny": 1e-9}


def test_baking_changes_the_literals_and_adds_one_line():
    wanted = {"slow": np.int64(200), "stop": 1, "é": 7.0, "tiny": 1e-9}
    run = sandbox.run(TYPED, bars_of([1]), wanted, "ETH/USD")
    expected = TYPED.replace("10, 50", "7, 200").replace("-0.04", "1.0")
    assert run.strategy.source == expected.replace("    # The", '    market = "ETH/USD"\n    # The')
    assert run.printed == "7 200 1.0 400\n"


def test_baking_again_changes_nothing_and_another_market_replaces_the_name():
    baked = sandbox.check(TYPED, market="A").source
    assert sandbox.check(baked, market="A").source == baked
    assert sandbox.check(baked, market="B").source == sandbox.check(TYPED, market="B").source


@pytest.mark.parametrize(
    "text",
    [
        "class B:\n\tdef on_bar(self, bar): print(self.market)\nclass Strategy(B): pass\n",
        "class B:\n  def on_bar(self, bar): print(self.market)\nclass Strategy(B):\n  'doc'\n",
        "class Strategy:\n\t@staticmethod\n\tdef on_bar(bar): print(Strategy.market)\n",
        "class Strategy:\n 'doc'; n = 1\n def on_bar(self, bar): print(self.market)\n",
    ],
)
def test_the_market_is_baked_into_any_shape_of_class(text):
    assert sandbox.run(text, bars_of([1]), market="M").printed == "M\n"


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"parameters": {"fats": 3}}, "unknown_parameter"),
        ({"parameters": {"fast": 2.5}}, "bad_parameter"),
        ({"parameters": {"fast": float("nan")}}, "bad_parameter"),
        ({"parameters": {"fast": "1; import os"}}, "bad_parameter"),
        ({"market": 'x"\nimport os'}, "bad_market_name"),
    ],
)
def test_what_cannot_be_baked_is_refused(options, code):
    assert found(SMA_CROSS, **options) == [(None, code)]


def test_the_structure_ignores_numbers_comments_ranges_and_the_market():
    structure = sandbox.check(SMA_CROSS).structure
    variant = SMA_CROSS.replace("20, 50", "7, 9  # tuned").replace("(5, 40)", "[1, 2]")
    assert sandbox.check('"""Doc."""\n' + variant, market="ETH").structure == structure
    assert sandbox.check(SMA_CROSS.replace(">", "<")).structure != structure
    assert sandbox.check(SMA_CROSS.replace("sma(fast", "ema(fast")).structure != structure


def test_each_set_of_a_sweep_has_the_hash_and_decisions_of_its_baked_source():
    bars, sets = bars_of([1, 3, 2, 5, 4, 1, 6, 2]), [{"fast": 1, "slow": n} for n in (2, 0, 3)]
    first, failed, last = sandbox.run_sets(SMA_CROSS, bars, sets)
    assert [problem.code for problem in failed.problems] == ["bad_indicator"]
    for result, parameters in ((first, sets[0]), (last, sets[2])):
        alone = sandbox.run(SMA_CROSS, bars, parameters)
        assert result.strategy.code_hash == alone.strategy.code_hash
        assert result.decisions.to_bytes() == alone.decisions.to_bytes()
