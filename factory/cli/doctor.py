"""assay doctor: what holds on this machine."""

import warnings
from dataclasses import asdict
from typing import Any

from assay.factory.cli.frame import Answer

_WITHOUT_SECCOMP = (
    "There is no working seccomp here. A source that got past the language would meet only the "
    "rlimits, and could delete your files or kill your processes. Run only code that you trust. "
    "For strangers' or models' code, use Linux with libseccomp (on Debian: apt install "
    "libseccomp2)."
)


def doctor(as_json: bool = False) -> Answer:
    """Try each layer of the sandbox, and say what holds on this machine."""
    from assay.factory.cli import display
    from assay.sandbox import self_test
    from assay.sandbox.modes import versions
    from assay.sandbox.zygote_process import NoSeccompWarning

    with warnings.catch_warnings(action="ignore", category=NoSeccompWarning):
        with display.progress("Trying each layer", hidden=as_json):
            attempts = list(self_test.try_layers())
        seccomp = self_test.has_seccomp()
    holds = seccomp and all(attempt.holds for attempt in attempts)
    if holds:
        advice = "Every layer holds: this machine may run sources that you do not trust."
    elif seccomp:
        advice = "A layer does not hold. Run only code that you trust, and report this."
    else:
        advice = _WITHOUT_SECCOMP
    value = {
        "ok": holds,
        "seccomp": seccomp,
        "checks": [asdict(attempt) for attempt in attempts],
        "advice": advice,
        "versions": versions(),
    }
    return Answer(value, _show)


def _show(value: dict[str, Any]) -> None:
    from assay.factory.cli import display

    def result(check: dict[str, Any]) -> str:
        if check["layer"] == "control":
            return "yes" if check["holds"] else "NO"
        return "stopped" if check["holds"] else "NOT STOPPED"

    rows = ([check["layer"], check["what"], result(check)] for check in value["checks"])
    display.table(["Layer", "Attempt", "Result"], rows, text_columns=3)
    display.say(f"\n{value['advice']}", "green" if value["ok"] else "bold red")
