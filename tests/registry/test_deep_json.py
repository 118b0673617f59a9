import subprocess
import sys


def test_deep_json_is_an_error_and_no_crash_once_the_chain_is_loaded():
    script = "import json, assay.registry.chain.client; json.loads('[' * 10**6)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, "RecursionError" in done.stderr) == (1, True)
