"""Fuzzes each app in a folder of cases from bug reports, as its README's row says.

    python bench/reported_faults.py FOLDER [--seeds N]

For each app it prints the runs and seconds to the row's anomaly, and exits with 1 if more than a
fifth of the seeds miss it, or if it shows where the installed LangGraph has fixed it.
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

RUNS = 300
RUNS_WHEN_FIXED = 100


def plan_for(file: Path, faults: str) -> tuple[Plan, Durability]:
    """`faults` is the row's cell, which may also ask for a durability, a saver and an input."""
    constants = {
        node.targets[0].id: ast.literal_eval(node.value)
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name)
    }
    quoted = re.findall(r"`(.*?)`", faults)
    later = [ast.literal_eval(text) for text in quoted if text.startswith("{")]
    target = Target(
        f"{file}:build",
        saver="postgres-shallow-async" if "shallow" in faults else "postgres",
        inputs=(
            constants["INPUT"],
            *later,
            *(constants[name] for name in quoted if name in constants),
        ),
        guard=next((text.split()[1] for text in quoted if text.startswith("--guard")), "none"),
        stream="--stream" in quoted,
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
            is_fixed = state.startswith("fixed") and not version("langgraph").startswith("1.2.")
            yield Row(name, *plan_for(folder / f"{name}.py", faults), anomaly, is_fixed)


def measure(testbed: Testbed, folder: Path, seeds: int, only: list[str]) -> bool:
    holds = True
    for name, plan, durability, anomaly, is_fixed in rows(folder):
        if only and name not in only:
            continue
        runs = RUNS_WHEN_FIXED if is_fixed else RUNS
        budgets = [Limits(seed, None, runs, durabilities=(durability,)) for seed in range(seeds)]
        hits = [hit for limits in budgets if (hit := search(testbed, plan, limits, anomaly))]
        holds &= not hits if is_fixed else len(hits) >= 0.8 * seeds
        line = f"{name:28} {'fixed' if is_fixed else anomaly:20} {len(hits)}/{seeds}"
        if hits:
            median = statistics.median(count for count, _ in hits)
            line += f"  median {median:g} runs, at most {max(s for _, s in hits):.1f} s"
        print(line, flush=True)
    return holds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="*", default=[], metavar="NAME")
    given = parser.parse_args()
    sys.exit(
        not in_testbed(
            None, lambda testbed: measure(testbed, given.folder, given.seeds, given.only)
        )
    )
