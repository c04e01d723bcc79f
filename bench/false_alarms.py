"""Fuzzes each sound app under every fault that it should withstand. Any finding is a false alarm.

Usage: python bench/false_alarms.py [--runs 20000] [--seed 1] [--only NAME...]
"""

import argparse
import math
import runpy
import sys
import tempfile
from pathlib import Path

import thawline

SOUND = runpy.run_path(str(Path(__file__).parents[1] / "tests/support/sound_apps.py"))["SOUND"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=20_000, help="in all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="*", default=list(SOUND), metavar="NAME")
    given = parser.parse_args()
    runs, failed = 0, []
    for done, name in enumerate(given.only):
        share = math.ceil((given.runs - runs) / (len(given.only) - done))
        corpus = tempfile.mkdtemp(prefix="false-alarms-")
        report = thawline.check(
            **SOUND[name], runs=share, seed=given.seed, corpus=corpus, max_findings=2
        )
        runs += report.runs
        failed += [name] * (report.verdict != "pass")
        print(f"{name:24} {report.runs:5} runs: {report.verdict}", flush=True)
        if report.verdict != "pass":
            print(report, flush=True)
    print(f"{len(given.only)} apps, {runs} runs, {len(failed)} without a pass")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
