import textwrap

import pytest

from assay.sandbox import zygote_process


@pytest.fixture
def tampered_zygotes(tmp_path, monkeypatch):
    """Start this test's zygotes with some code of its own, as if a layer had given way."""
    started = {}

    def tamper(code):
        boot = tmp_path / "boot.py"
        boot.write_text(
            "import runpy, sys\n"
            f"runpy.run_path({str(zygote_process.BOOT)!r})['prepare_imports']()\n"
            f"{textwrap.dedent(code)}\n"
            "from assay.sandbox.child import zygote\n"
            "zygote.serve(int(sys.argv[1]))\n"
        )
        monkeypatch.setattr(zygote_process, "BOOT", boot)
        monkeypatch.setattr(zygote_process, "_zygotes", started)

    yield tamper
    for zygote in started.values():
        zygote.close()
