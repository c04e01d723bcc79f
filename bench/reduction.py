"""Runs of `--exhaustive` with and without its reduction. Exits with 1 if their outcomes differ."""

import runpy
import sys
from pathlib import Path

from thawline.fuzz.config.parsing import parse_bounds
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.testbed import Testbed, in_testbed
from thawline.fuzz.search.evaluator import GraphEvaluator

outcomes = runpy.run_path(Path(__file__).parents[1] / "tests/support/enumerating.py")["outcomes"]

SEARCHES = [
    ("approval", "advisory-lock", "overlap", "preemptions=2"),
    ("approval", "none", "overlap", "preemptions=2"),
    ("approval", "none", "overlap", "preemptions=1"),
    ("approval", "none", "crash", "preemptions=0"),
    ("form", "advisory-lock", "overlap", "calls=3,preemptions=1"),
    ("chat", "none", "overlap", "calls=2,preemptions=1"),
]


def agrees(testbed: Testbed, app: str, guard: str, fault: str, bounds: str) -> bool:
    plan = Plan(Target(app, guard), faults=(fault,))
    with testbed.runner(plan) as runner:
        (whole, all_runs), (reduced, runs) = (
            outcomes(GraphEvaluator(testbed, runner, plan), parse_bounds(bounds), reduces)
            for reduces in (False, True)
        )
    names = [f"`{name}`" for name in (app, guard, fault, bounds)]
    counts = [all_runs, runs, f"{all_runs / runs:.1f}", f"{len(reduced & whole)} of {len(whole)}"]
    print(f"| {' | '.join(map(str, names + counts))} |", flush=True)
    return reduced == whole


if __name__ == "__main__":
    print("| App | Guard | Faults | Bounds | Whole | Reduced | Factor | Outcomes reached |")
    print("|---" * 8 + "|")
    sys.exit(
        not all(in_testbed(None, lambda testbed: [agrees(testbed, *search) for search in SEARCHES]))
    )
