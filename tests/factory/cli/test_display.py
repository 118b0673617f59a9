import sys

import pytest

from assay.factory.cli import display

HASH = "0x" + "ab" * 20
PROSE = "SIMULATED, REPLAY, SYNTHETIC LIQUIDITY " + "and more " * 12 + "words"


def rows_shown(capsys, monkeypatch, *, terminal_width):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal_width is not None)
    monkeypatch.setenv("COLUMNS", str(terminal_width))
    monkeypatch.setenv("TERM", "xterm")
    display.table(["Hash", "Detail"], [[HASH, PROSE]], text_columns=2)
    return capsys.readouterr().out.splitlines()[2:]


def test_a_table_that_can_fit_a_terminal_wraps_at_words(capsys, monkeypatch):
    lines = rows_shown(capsys, monkeypatch, terminal_width=60)
    assert max(map(len, lines)) <= 60
    assert " ".join(lines).split() == [HASH, *PROSE.split()]


@pytest.mark.parametrize("width", [None, 40], ids=["pipe", "too narrow"])
def test_otherwise_a_row_is_one_line(width, capsys, monkeypatch):
    assert rows_shown(capsys, monkeypatch, terminal_width=width) == [f" {HASH}   {PROSE}"]
