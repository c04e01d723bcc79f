"""Runs of `--exhaustive` with and without its reduction. Exits with 1 if their outcomes differ."""

import runpy
import sys
from pathlib import Path

from thawline.fuzz.driver.lab import Lab, in_lab
from thawline.fuzz.search.exhaustive import parse_bounds
from thawline.fuzz.search.explorer import Explorer
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target

outcomes = runpy.run_path(Path(__file__).parents[1] / "tests/support/enumerating.py")["outcomes"]

SEARCHES = [
    ("approval", "advisory-lock", "overlap", "preemptions=2"),
    ("approval", "none", "overlap", "preemptions=1"),
    ("approval", "none", "crash", "preemptions=0"),
    ("form", "advisory-lock", "overlap", "calls=3,preemptions=1"),
    ("chat", "none", "overlap", "calls=2,preemptions=1"),
]


def agrees(lab: Lab, app: str, guard: str, fault: str, bounds: str) -> bool:
    plan = Plan(Target(app, guard), faults=(fault,))
    with lab.engine(plan.target) as engine:
        (whole, all_runs), (reduced, runs) = (
            outcomes(Explorer(lab, engine, plan), parse_bounds(bounds), reduces)
            for reduces in (False, True)
        )
    names = [f"`{name}`" for name in (app, guard, fault, bounds)]
    counts = [all_runs, runs, f"{all_runs / runs:.1f}", f"{len(reduced & whole)} of {len(whole)}"]
    print(f"| {' | '.join(map(str, names + counts))} |", flush=True)
    return reduced == whole


if __name__ == "__main__":
    print("| App | Guard | Faults | Bounds | Whole | Reduced | Factor | Outcomes reached |")
    print("|---" * 8 + "|")
    sys.exit(not all(in_lab(None, lambda lab: [agrees(lab, *search) for search in SEARCHES])))
