"""Time `assay evolve` on four years of hourly bars, and again with ten times the candidates."""

import argparse
import json
import subprocess
import tempfile

from measuring import ASSAY, Finished, watch


def evolve(candidates: int) -> Finished:
    """With a planted edge, so that the holdout is opened and the seats go on chain."""
    with tempfile.TemporaryDirectory() as home:
        common = ["--market", "M", "--home", home, "--json"]
        subprocess.check_output([ASSAY, "data", "simulate", "--edge", "momentum", *common])
        done = watch([ASSAY, "evolve", "--candidates", str(candidates), *common])
    report = json.loads(done.output)
    pools = [one["pool"].values() for one in report["rounds"] if one["pool"]]
    print(
        f"{report['trials']:,} candidates: {done.seconds:.1f} s, {done.megabytes:.0f} MB; "
        f"{report['funnel']['duplicates']:,} duplicates replaced; finalists "
        f"{[one['verdict'] for one in report['finalists']]}; over {len(report['rounds'])} rounds "
        f"no family had over {max(max(pool) / sum(pool) for pool in pools):.0%} of the pool, and "
        f"{sum(one['operators'].get('mutate', 0) for one in report['rounds'][20:]):,} parametric "
        "variants were admitted after round 20",
        flush=True,
    )
    return done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=2_000, help="in the smaller run")
    candidates = parser.parse_args().candidates
    small, large = evolve(candidates), evolve(10 * candidates)
    print(f"Ten times the candidates take {large.seconds / small.seconds:.1f} times as long.")


if __name__ == "__main__":
    main()
