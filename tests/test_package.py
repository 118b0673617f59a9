import re
import tomllib
from pathlib import Path

from assay import factory, sandbox

ROOT = Path(__file__).parents[1]


def test_every_folder_of_source_is_listed_for_the_wheel():
    setuptools = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    folders = {
        ".".join(["assay", *path.parent.relative_to(ROOT).parts])
        for top in setuptools["package-dir"].values()
        for path in (ROOT / top).rglob("*.py")
    }
    assert folders == set(setuptools["packages"])


def test_every_public_name_resolves():
    assert all(getattr(factory, name) for name in factory.__all__)


def test_the_strategies_in_the_manual_are_allowed():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    blocks = [
        block
        for page in pages
        for block in re.findall(r"```python\n(class Strategy.*?)```", page.read_text("utf-8"), re.S)
    ]
    assert blocks
    assert all(sandbox.check(block).parameters for block in blocks)
