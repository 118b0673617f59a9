"""Run the demo on consecutive seeds, with its edges and without, and report what came of each."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

ASSAY = Path(sys.executable).with_name("assay")


@dataclass(frozen=True)
class Outcome:
    seated: int
    funded: int
    funded_then_demoted: int
    seconds: float
    megabytes: float


def tree_megabytes(process: psutil.Process) -> float:
    """Resident memory of a process with its zygotes and children, shared pages counted in each."""
    with suppress(psutil.NoSuchProcess):
        family = [process, *process.children(recursive=True)]
        return float(sum(one.memory_info().rss for one in family)) / 2**20
    return 0.0


def run_demo(seed: int, *flags: str) -> Outcome:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile() as output:
        started, peak = time.perf_counter(), 0.0
        command = [str(ASSAY), "demo", "--json", "--seed", str(seed), "--home", home, *flags]
        with subprocess.Popen(command, stdout=output) as process:
            watched = psutil.Process(process.pid)
            while process.poll() is None:
                peak = max(peak, tree_megabytes(watched))
                time.sleep(0.2)
        seconds = time.perf_counter() - started
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        seats = json.load(output)["strategies"]
    funded = [seat for seat in seats if seat["vault"]]
    demoted = sum(seat["stage"] == "demoted" for seat in funded)
    return Outcome(len(seats), len(funded), demoted, seconds, peak)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=20, help="how many seeds")
    options = parser.parse_args()
    for title, flags in (("With edges", []), ("With --no-edge", ["--no-edge"])):
        outcomes = []
        for seed in range(options.first, options.first + options.count):
            outcomes.append(one := run_demo(seed, *flags))
            print(
                f"  seed {seed}: {one.seated} seated, {one.funded} funded, "
                f"{one.funded_then_demoted} then demoted; "
                f"{one.seconds:.0f} s, {one.megabytes:.0f} MB",
                flush=True,
            )
        print(
            f"{title}: {sum(one.funded > 0 for one in outcomes)} of {len(outcomes)} seeds funded a "
            f"vault, and {sum(one.funded_then_demoted > 0 for one in outcomes)} then demoted one. "
            f"At most {max(one.seconds for one in outcomes):.0f} s and "
            f"{max(one.megabytes for one in outcomes):.0f} MB.",
            flush=True,
        )


if __name__ == "__main__":
    main()
