"""The zygote's entry. It is started by path, with no site-packages and a nearly empty environment.

Arguments: the descriptor on which the parent speaks, then the folders of the two libraries.
"""

import os
import sys
import types


def prepare_imports() -> None:
    sys.path.extend(sys.argv[2:])
    # A zygote has one thread and uses no random numbers, so no child need reset either.
    os.register_at_fork = lambda **_: None
    # The real assay.sandbox imports numpy and TA-Lib, which have no place in a child.
    here = os.path.dirname(__file__)  # noqa: PTH120 - pathlib would slow every start
    for name, path in (("assay", []), ("assay.sandbox", [here])):
        sys.modules[name] = types.ModuleType(name)
        sys.modules[name].__path__ = path


if __name__ == "__main__":
    prepare_imports()
    from assay.sandbox.child import zygote

    zygote.serve(int(sys.argv[1]))
