"""Each construct that the language lacks is refused at its line, by its own code."""

import pytest

from assay import sandbox
from support import found, problems_of, source

REFUSED = [
    ("import os", "import"),
    ("import math.foo", "import"),
    ("import collections.abc", "import"),
    ("from . import x", "import"),
    ("from collections import OrderedDict", "import"),
    ("from statistics import sys", "import"),
    ("x = ().__class__", "dunder"),
    ("x = self.on_bar.__globals__", "dunder"),
    ("x = self._\uff3fdict_\uff3f", "dunder"),
    ("x = __import__('os')", "dunder"),
    ("x = __builtins__", "dunder"),
    ("x = f'{self.__dict__}'", "dunder"),
    ("x = dict(__class__=1)", "dunder"),
    ("x = lambda __x__: 0", "dunder"),
    ("def __getattr__(name): pass", "dunder"),
    *((f"x = {name}", "reflection") for name in "getattr setattr vars dir globals type id".split()),
    ("x = super(Strategy, self)", "reflection"),
    ("x = super", "reflection"),
    ("x = Strategy.mro()", "reflection"),
    *((f"x = {name}", "dynamic_code") for name in ("eval", "exec", "compile", "breakpoint")),
    ("x = open('f')", "input_output"),
    ("x = '{0.real}'.format(1)", "str_format"),
    ("x = str.format_map", "str_format"),
    ("x = format(1)", "str_format"),
    ("x = (i for i in []).gi_frame", "frame_access"),
    ("x = self.f_back", "frame_access"),
    ("yield 1", "generator_function"),
    ("x = lambda: (yield from [])", "generator_function"),
    ("async def f(): pass", "async"),
    ("with self: pass", "with_statement"),
    ("class A(dict): pass", "base_class"),
    ("class A(metaclass=Strategy): pass", "base_class"),
    ("x = bar.close[-1]", "other_bar"),
    ("x = bar[1]", "other_bar"),
    ("x = bar.next", "unknown_field"),
    ("x = bar.time", "unknown_field"),
    ("x = bar['nope']", "unknown_field"),
    ("bar.position = 1", "bar_is_read_only"),
    ("x = sma(20)", "indicator_in_on_bar"),
    ("x = nowhere", "unknown_name"),
    ("break", "syntax"),
    ("x = \u201chi\u201d", "syntax"),
]


def test_the_frame_around_these_cases_is_allowed():
    assert sandbox.check(source("x = 1")).parameters == {}


@pytest.mark.parametrize(("line", "code"), REFUSED)
def test_a_line_is_refused_by_its_own_code(line, code):
    assert found(source(line)) == [(3, code)]


@pytest.mark.parametrize(
    ("on_bar", "expected"),
    [
        ("try: pass\nexcept ValueError as error: pass", (4, "except_as")),
        ("try: pass\nexcept* ValueError: pass", (3, "unsupported_syntax")),
        ("match 1:\n    case int(): pass", (4, "class_pattern")),
    ],
)
def test_a_block_is_refused_by_its_own_code(on_bar, expected):
    assert found(source(on_bar)) == [expected]


def test_a_member_that_a_module_does_not_offer_is_refused():
    assert found(source("return statistics.sys", top="import statistics")) == [(4, "import")]


def test_all_problems_come_at_once_in_the_order_of_their_lines():
    members = 'n = 0\nindicators = {"a": sma(n), "b": smaa(3)}'
    text = source("return bar.c or getattr(bar, 'a')", members, top="import time")
    assert sorted(found(text)) == [
        *((1, "import"), (4, "bad_indicator"), (4, "unknown_name")),
        *((6, "reflection"), (6, "unknown_field")),
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (source("return period", "period = 3"), "write self.period"),
        (source("return sqrt(1)"), "from math import sqrt"),
        (source(members='indicators = {"a": EMA(3)}'), "Did you mean ema?"),
        (source("return bar.rsi"), 'indicators = {"rsi": rsi(...)}'),
        (source("return bar.ema_2", 'indicators = {f"ema_{n}": ema(n) for n in [20]}'), "ema_20?"),
        (source(members="def __init__(self, n): pass"), "Assign parameters in the class body"),
        (source(members='def __init__(self): self.indicators = {"a": sma(2)}'), "the class body"),
        ("class Strategy:\n    def on_bar(bar): pass\n", "def on_bar(self, bar)"),
        ("def on_bar(bar): pass\n", "There is no class Strategy"),
        (source() + "if __name__ == '__main__': pass\n", "Remove that code"),
        (source(members="market = 3"), "Use another name"),
        (source(members='n = 1\nranges = {"m": (1, 2)}'), "not a parameter"),
        (source(members='n = 1\nranges = {"n": (2, 1)}'), "Write (1, 2)"),
        (source(members='n = 1\nranges = {"n": (0.1, 0.9)}'), "n = 1.0"),
        (source(members='n = 1\nranges = {"n": 5}'), "two numbers"),
    ],
)
def test_a_common_mistake_is_told_what_to_write(text, words):
    (problem,) = problems_of(text)
    assert words in problem.message
    assert problem.line is not None
