"""The language alone: all that a source can name is harmless."""

import pytest

from assay import sandbox
from assay.sandbox import Run
from support import bars_of, found, problems_of, source

# One for each kind of fault in RestrictedPython's published advisories.
ADVISORIES = {
    "a generator's frame leads up the stack": (
        "def g(): yield\nx = g().gi_frame.f_back",
        {"generator_function", "frame_access"},
    ),
    "str.format reads attributes": ("'{0.on_bar.__globals__}'.format(self)", {"str_format"}),
    "so does it when unbound": ("str.format('{0.real}', 1)", {"str_format"}),
    "and format_map": ("'{x.real}'.format_map({'x': 1})", {"str_format"}),
    "and string.Formatter": ("from string import Formatter", {"import"}),
    "AttributeError.obj hands an object over": (
        "try: self.nope\nexcept AttributeError as error: x = error.obj",
        {"except_as"},
    ),
    "except* confuses types": ("try: pass\nexcept* Exception: pass", {"unsupported_syntax"}),
    "a class pattern reads attributes": (
        "match self:\n    case Strategy(__class__=found): pass",
        {"class_pattern"},
    ),
}


@pytest.mark.parametrize("name", ADVISORIES)
def test_each_published_kind_of_escape_is_refused(name):
    on_bar, codes = ADVISORIES[name]
    assert {code for _, code in found(source(on_bar))} == codes


@pytest.mark.parametrize(
    "name",
    ["_getattr_", "_getiter_", "_write_", "step", "\u00aastep", "\u00aasteps", "\u00aacounted"],
)
def test_no_name_that_a_source_can_bind_replaces_a_guard(name):
    top = f"{name} = lambda *_: 1\ndef spin({name}, /):\n    while True: pass"
    assert [code for _, code in found(source(f"spin({name})", top=top))] == ["step_limit"]


@pytest.mark.parametrize(
    ("name", "owner"),
    [
        ("format", "text"),
        ("format_map", "text"),
        ("gi_frame", "(x for x in [])"),
        ("mro", "dict"),
        ("fget", "property(len)"),
        ("slot_of", "kept"),
        ("indicator", "Strategy.indicators['x']"),
        ("with_traceback", "ValueError()"),
        ("sys", "module"),
    ],
)
def test_a_host_attribute_does_not_exist_even_where_the_allowlist_lets_its_name_by(name, owner):
    members = f"{name} = 'own'\nindicators = {{'x': lag(0)}}"
    on_bar = (
        f"text, kept, module = '', bar, statistics\nassert self.{name} == 'own'\n({owner}).{name}"
    )
    (problem,) = problems_of(source(on_bar, members, top="import statistics"))
    assert (problem.line, problem.code in ("runtime_error", "unknown_field")) == (8, True)
    assert name in problem.message


CRAWL = """
    from assay.sandbox.child import vocabulary
    import types

    def crawl(*roots):
        '''The dangerous things that any chain of attributes leads to, from all that is offered.'''
        offered = sys._getframe(1).f_builtins
        queue = [*roots, *(v for k, v in offered.items() if k[0] not in "_" + vocabulary.HIDDEN)]
        seen = {}
        for _ in range(4):
            fresh = [one for one in queue if id(one) not in seen]
            seen |= {id(one): one for one in fresh}
            queue = [
                getattr(one, name, None)
                for one in fresh
                for name in dir(one)
                if name in vocabulary.HOST_ATTRIBUTES or name.startswith(vocabulary.HIDDEN)
            ]
        kinds = (types.ModuleType, types.FrameType, types.CodeType, types.TracebackType)
        bad = (type, object, getattr, eval, exec, open, str.format, offered)
        found = [x for x in seen.values() if isinstance(x, kinds) or any(x is b for b in bad)]
        return len(seen), found

    vocabulary.BUILTINS["crawl"] = crawl
    vocabulary.BUILTINS["planted"] = lambda: sys
"""


def test_no_chain_of_attributes_leads_to_a_module_frame_or_reflection(tampered_zygotes):
    tampered_zygotes(CRAWL)
    top = "import math, statistics, collections, typing"
    on_bar = """
        values = self, bar, (x for x in []), collections.Counter(), ""
        count, found = crawl(math, statistics, collections, typing, *values)
        print(count > 500, found)
        self.x = planted()
        print(crawl(self)[1])
    """
    lines = sandbox.run(source(on_bar, top=top), bars_of([1])).printed.splitlines()
    assert lines == ["True []", "[<module 'sys' (built-in)>]"]


@pytest.mark.parametrize(
    "holder",
    [
        "Counter",
        "Counter.update",
        "Counter.__init__",
        "mean",
        "print",
        "sma",
        "sum",
        "[math][0]",
        "typing.cast",
        "Strategy",
    ],
)
def test_one_set_of_a_sweep_can_leave_nothing_for_the_next(holder):
    top = f"""
        import math, typing
        from collections import Counter
        from statistics import mean
        def remember():
            try: known = {holder}.future
            except AttributeError: known = None
            try: {holder}.future = 1
            except (AttributeError, TypeError): pass
            return known
    """
    runs = list(sandbox.run_sets(source("print(remember())", top=top), bars_of([1]), [{}, {}]))
    assert all(isinstance(run, Run) for run in runs)
    assert runs[0].printed == runs[1].printed != "1\n"
