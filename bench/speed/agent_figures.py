"""Figures of a search on `agent_app.py`. Each is a count, or a ratio within this run.

Usage: python bench/speed/agent_figures.py [share] [crash] [exit] [exhaustive]
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from ratios import fuzz

FOLDER = Path(__file__).resolve().parent
APP = (f"{FOLDER}/agent_app.py:graph", "--input", json.dumps({"messages": ["Refund order 7."]}))
TURNS = 7


def share() -> None:
    runs = fuzz(APP[0], "--seed", 1)["runs_by_source"]
    print(f"The machine's share: {runs['machine'] / sum(runs.values()):.2f} of {runs}")


def _seconds_a_run(faults: str, *more: object) -> float:
    """From the first schedule on, so without the undisturbed runs."""
    report = fuzz(*APP, "--guard", "once", "--faults", faults, "--seed", 1, "--runs", 60, *more)
    began = next(seconds for seconds, schedules, _ in report["progress"] if schedules)
    return (report["seconds"] - began) / report["runs"]


def crash() -> None:
    for seconds in (0, 5):
        slow = "--env", f"IMPORT_SECONDS={seconds}"
        ratios = [
            _seconds_a_run("crash", *slow) / _seconds_a_run("overlap", *slow) for _ in range(TURNS)
        ]
        print(
            f"A run under crash to one under overlap, {seconds} s more to import: {_listed(ratios)}"
        )


def to_exit() -> None:
    def importing() -> float:
        began = time.monotonic()
        subprocess.run(
            [sys.executable, "-c", "import agent_app"],
            check=True,
            env=os.environ | {"PYTHONPATH": str(FOLDER)},
        )
        return time.monotonic() - began

    ratios = [
        fuzz(*APP, "--max-findings", 1, "--seed", seed)["wall"] / importing()
        for seed in range(TURNS)
    ]
    print(f"From start to exit with --max-findings 1, to importing the app: {_listed(ratios)}")


def exhaustive() -> None:
    """Runs that differ only in their answers may pass the same gates, and then count as one."""
    approve = "--answer", json.dumps({"decisions": [{"type": "approve"}]})
    for name, answers in (("one answer", approve), ("every answer", ())):
        report = fuzz(*APP, *answers, "--exhaustive", "--guard", "once", "--faults", "overlap")
        counts = f"{report['runs']} runs, of which {report['distinct_schedules']} are distinct"
        print(f"--exhaustive behind once, {name}: {report['verdict']} in {counts}", flush=True)


def _listed(ratios: list[float]) -> str:
    return f"{statistics.median(ratios):.2f} (of {', '.join(f'{one:.2f}' for one in ratios)})"


if __name__ == "__main__":
    figures = {"share": share, "crash": crash, "exit": to_exit, "exhaustive": exhaustive}
    for name in sys.argv[1:] or figures:
        figures[name]()
