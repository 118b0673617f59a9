"""Run the demo on consecutive seeds, with its edges and without, and report what came of each."""

import argparse
import json
import tempfile
from dataclasses import dataclass

from measuring import ASSAY, watch


@dataclass(frozen=True)
class Outcome:
    seated: int
    funded: int
    funded_then_demoted: int
    seconds: float
    megabytes: float


def run_demo(seed: int, *flags: str) -> Outcome:
    with tempfile.TemporaryDirectory() as home:
        done = watch([ASSAY, "demo", "--json", "--seed", str(seed), "--home", home, *flags])
    seats = json.loads(done.output)["strategies"]
    funded = [seat for seat in seats if seat["vault"]]
    demoted = sum(seat["stage"] == "demoted" for seat in funded)
    return Outcome(len(seats), len(funded), demoted, done.seconds, done.megabytes)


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
