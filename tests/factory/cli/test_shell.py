"""What a newcomer meets first: help, the version, completion, and the refusal of Windows."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pexpect
import pytest
from typer.main import get_command

from assay.factory.cli import app
from support import assay

PYPROJECT = Path(__file__).parents[3] / "pyproject.toml"
_AS_ON = """
import sys, typer
sys.platform = {!r}
sys.modules.update(dict.fromkeys({!r}))
"""
_MAIN = "from assay.factory.cli import main; sys.argv[1:] = ['doctor', '--help']; main()"


def test_the_version_is_the_projects():
    version = tomllib.loads(PYPROJECT.read_text())["project"]["version"]
    assert assay("--version").stdout == f"assay {version}\n"


def test_help_lists_each_command_once_under_a_heading_and_cuts_no_sentence():
    listing = assay("--help").stdout.partition("\nStart:\n")[2]
    names = re.findall(r"^  (\w+)  ", listing, re.M)
    assert names[:2] == ["demo", "new"]
    assert sorted(names) == sorted(get_command(app).commands)
    assert "..." not in listing


def run_on(platform, absent, script):
    command = [sys.executable, "-c", _AS_ON.format(platform, absent) + script]
    return subprocess.run(command, capture_output=True, text=True)


# Nothing of the sandbox may be loaded first, nor any module that Windows lacks.
ABSENT = "assay.sandbox numpy fcntl grp pwd resource termios".split()


def test_on_windows_the_command_says_to_use_wsl():
    done = run_on("win32", ABSENT, _MAIN)
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r"Assay does not run on Windows.*wsl --install.*\n", done.stderr)
    assert run_on(sys.platform, ABSENT, _MAIN).stdout.startswith("Usage: assay doctor")


def test_on_windows_the_import_says_to_use_wsl():
    script = "from assay.factory import backtest"
    last_line = run_on("win32", ABSENT, script).stderr.splitlines()[-1]
    assert re.fullmatch(r"ImportError: Assay does not run on Windows.*wsl --install.*", last_line)
    assert "ModuleNotFoundError" in run_on(sys.platform, ABSENT, script).stderr


# What is typed before Tab, and the words that it must become.
COMPLETIONS = {
    "backte": "backtest",
    "data imp": "data import",
    "backtest --allow-s": "backtest --allow-short",
    "new mine --template mome": "new mine --template momentum",
    "check min": "check mine.py",
    "backtest mine.py --prices et": "backtest mine.py --prices eth.csv",
    "--version backte": "--version backtest",
}


@pytest.mark.parametrize(
    "shell", ["bash", *(pytest.param(name, marks=pytest.mark.slow) for name in ("zsh", "fish"))]
)
def test_tab_completes_commands_flags_templates_and_files(shell, tmp_path):
    if shutil.which(shell) is None:
        pytest.skip(f"{shell} is absent")
    for name in ("mine.py", "eth.csv"):
        Path(name).touch()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {"HOME": str(tmp_path), "PATH": path, "TERM": "dumb"}
    # The shell must stay assay's parent, for assay to tell which it is.
    subprocess.run([shell, "-c", "assay --install-completion; true"], env=environment, check=True)

    with pexpect.spawn(shell, ["-i"], env=environment, encoding="utf-8", timeout=120) as terminal:
        if shell == "zsh":  # Its first Tab only loads Typer's script.
            terminal.send("assay --version \t\r")
        for typed, words in COMPLETIONS.items():
            # Ctrl-A goes to the line's start, where the command is turned into its own echo.
            terminal.send(f"assay {typed}\t\x01printf '<%s>' \r")
            terminal.expect(r"<assay>((?:<[^<>]*>)*)[^<]")
            assert re.findall("<(.*?)>", terminal.match[1]) == shlex.split(words)
