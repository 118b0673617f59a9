"""A long run of the stateful test of the bound on loss, over every pair of tokens."""

import argparse
import itertools
import secrets
import sys
import time
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "contracts"))
import bound  # type: ignore[import-not-found]

TOKENS = list(itertools.product((6, 8, 18), (False, True)))
PAIRS = list(itertools.product(TOKENS, TOKENS))
HISTORIES = 14


def show(title: str, counts: Counter[str]) -> None:
    print(f"\n{title}")
    for name, count in counts.most_common():
        print(f"{count:>9,} {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000, help="the least that write")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    arguments = parser.parse_args()
    print(f"Seed {arguments.seed}", flush=True)

    tally, started = bound.Tally(), time.process_time()
    for number, pair in enumerate(itertools.cycle(PAIRS)):
        if number >= len(PAIRS) and tally.calls >= arguments.calls:
            break
        seed = arguments.seed + number
        bound.run(tally, *pair, histories=HISTORIES, seed_number=seed, shrink=True)
        print(f"{tally.calls:,} calls", end="\r", file=sys.stderr)

    print(f"The promise held over {tally.histories:,} histories and {tally.steps:,} steps.")
    print(f"{tally.calls:,} calls that write, in {time.process_time() - started:.0f} s of CPU.")
    show(f"{tally.passed.total():,} calls to the vault or the registry passed", tally.passed)
    show(f"{tally.refused.total():,} were refused", tally.refused)
    show("Swaps that passed, with", tally.swaps)
    for oracle, share in tally.nearest.items():
        print(f"With a {oracle} oracle the thief took up to {share:.4%} of the bound.")
    if gaps := tally.gaps():
        sys.exit("The run was too narrow: " + "; ".join(gaps))


if __name__ == "__main__":
    main()
