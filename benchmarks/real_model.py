"""Run `assay forge` against a real small model behind `transformers serve`, on loopback."""

import argparse
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from measuring import ASSAY

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SETTINGS = "[model]\nmost_tokens = 400\nrepairs = 1\ntimeout_seconds = 600\n"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for(server: subprocess.Popen[bytes], port: int) -> None:
    while server.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.5)
    raise SystemExit("The model's server ended before it listened. Its output is above.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transformers", type=Path, help="the transformers command")
    parser.add_argument("--count", type=int, default=8, help="strategies to ask for")
    options, port = parser.parse_args(), free_port()
    home = Path(tempfile.mkdtemp(prefix="assay-forge-"))
    (home / "assay.toml").write_text(SETTINGS)

    def assay(*words: object) -> None:
        command = [*map(str, (ASSAY, *words, "--market", "M", "--home", home))]
        subprocess.run(command, check=True, env=os.environ | {"OPENAI_API_KEY": ""})

    assay("data", "simulate", "--edge", "momentum")
    assay("evolve", "--candidates", 48, "--seats", 1)
    serve = [options.transformers, "serve", MODEL, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen([*serve, "--device", "cpu", "--dtype", "float32"]) as server:
        try:
            wait_for(server, port)
            url = f"http://127.0.0.1:{port}/v1"
            assay("forge", "--count", options.count, "--base-url", url, "--model", MODEL)
        finally:
            server.terminate()
    print(f"Every prompt and reply: assay calls --json --home {home}")


if __name__ == "__main__":
    main()
