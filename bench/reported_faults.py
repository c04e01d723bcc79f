"""Fuzzes each app in a folder of cases from bug reports, as its README's row says.

    python bench/reported_faults.py FOLDER [--seeds N]

For each app it prints the runs and seconds to the row's anomaly, and exits with 1 on a miss, or
on a finding in an app whose fault the installed LangGraph has fixed.
"""

import argparse
import ast
import re
import statistics
import sys
import time
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.parsing import parse_faults
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.testbed import Stopped, Testbed, in_testbed
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.campaign import Campaign
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.models.moves import Durability
from thawline.models.run import Run

SECONDS = 30
SECONDS_WHEN_FIXED = 5
# These need a check or a fault that thawline lacks, such as one of the Store or of a second thread.
OUT_OF_REACH = (
    *("greenhouse_agent", "storm_warning", "survey_mailing"),
    *("packing_list", "payroll_export", "catering_order"),
)


def plan_for(file: Path, faults: str) -> tuple[Plan, Durability]:
    """`faults` is the row's cell, which may also ask for a durability, a saver and an input."""
    constants = {
        node.targets[0].id: ast.literal_eval(node.value)
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    quoted = re.findall(r"`(.*?)`", faults)
    target = Target(
        f"{file}:build",
        saver="postgres-shallow-async" if "shallow" in faults else "postgres",
        inputs=(constants["INPUT"], *(ast.literal_eval(q) for q in quoted if q.startswith("{"))),
        answers=tuple(constants.get("ANSWERS", ())),
        effects=(f"{file}:act",),
    )
    return Plan(target, faults=parse_faults(quoted[0])), "exit" if "exit" in faults else "async"


def search(
    testbed: Testbed, plan: Plan, limits: Limits, anomaly: str | None
) -> tuple[int, float] | None:
    """The runs and seconds to `anomaly`, or to any, shrinking of other findings included."""
    with testbed.runner(plan) as runner:
        evaluator = GraphEvaluator(testbed, runner, plan)
        campaign = Campaign(evaluator, limits, lambda event: None)
        began, count, hits = time.monotonic(), evaluator.on_run, []

        def watch(played: Run, verdict: RunSummary) -> None:
            if any(anomaly in (None, signature.anomaly) for signature in verdict.signatures):
                hits.append((evaluator.runs, time.monotonic() - began))
                raise Stopped
            count(played, verdict)

        evaluator.on_run = watch
        campaign.run()
    return hits[0] if hits else None


class Row(NamedTuple):
    name: str
    plan: Plan
    durability: Durability
    anomaly: str
    is_fixed: bool


def rows(folder: Path) -> Iterator[Row]:
    for row in (folder / "README.md").read_text().splitlines():
        if row.startswith("| `"):
            name, _, faults, _, _, anomaly, state = (cell.strip() for cell in row.split("|")[1:-1])
            name, anomaly = name.strip("`"), anomaly.strip("`")
            if name in OUT_OF_REACH:
                continue
            is_fixed = state == "fixed" and not version("langgraph").startswith("1.2.")
            yield Row(name, *plan_for(folder / f"{name}.py", faults), anomaly, is_fixed)


def measure(testbed: Testbed, folder: Path, seeds: int) -> bool:
    holds = True
    for name, plan, durability, anomaly, is_fixed in rows(folder):
        seconds, wanted = (SECONDS_WHEN_FIXED, None) if is_fixed else (SECONDS, anomaly)
        budgets = [Limits(seed, seconds, durabilities=(durability,)) for seed in range(seeds)]
        hits = [hit for limits in budgets if (hit := search(testbed, plan, limits, wanted))]
        holds &= len(hits) == (0 if is_fixed else seeds)
        line = f"{name:28} {'fixed' if is_fixed else anomaly:20} {len(hits)}/{seeds}"
        if hits:
            runs = statistics.median(runs for runs, _ in hits)
            line += f"  median {runs:g} runs, at most {max(s for _, s in hits):.1f} s"
        print(line, flush=True)
    print(f"Not tried: {', '.join(OUT_OF_REACH)}")
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    sys.exit(not in_testbed(None, lambda testbed: measure(testbed, given.folder, given.seeds)))
