"""Median runs to the first finding of each planted bug, the opening included.

    python bench/search_tactics.py [--shared FOLDER] [--seeds N] [--only GLOB]

Run it from the repository's root. FOLDER holds `cases/`, with its README.
"""

import argparse
import itertools
import math
import statistics
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

import guard_holes
import reported_faults

from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target, default_durabilities
from thawline.fuzz.driver.runner import Runner
from thawline.fuzz.driver.testbed import Stopped, Testbed, in_testbed
from thawline.fuzz.search.campaign import Campaign
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.models.moves import DURABILITIES, Durability

RUNS_MAX = 300
_BUILT_IN = [
    ("approval", "overlap", "duplicate-effect"),
    ("approval", "overlap", "lost-write"),
    ("approval", "crash", "duplicate-effect"),
    ("chat", "overlap", "lost-write"),
    ("form", "retry", "misrouted-answer"),
    ("parallel-approvals", "overlap", "lost-write"),
    ("form-conditional", "", "misrouted-answer"),
    ("form-while-true", "", "duplicate-effect"),
    ("form-effect-between", "", "duplicate-effect"),
]


@dataclass(frozen=True)
class Bug:
    plan: Plan
    anomaly: str | None = None
    """Findings of any other kind are passed over."""
    durabilities: tuple[Durability, ...] = DURABILITIES


def graph_bugs(shared: Path | None) -> Iterator[tuple[str, Bug]]:
    for app, fault, anomaly in _BUILT_IN:
        plan = Plan(Target(app), faults=(fault,) if fault else ())
        name = f"`{app}`, {fault or 'no fault'}: {anomaly}"
        yield name, Bug(plan, anomaly, default_durabilities(app))
    for name, (target, faults) in guard_holes.HOLES.items():
        if name not in guard_holes.NEEDS:
            target = replace(target, guard=f"{guard_holes.TESTS}/weakened.py:{name}")
            yield f"guard `{name}`", Bug(Plan(target, faults=faults))
    for row in reported_faults.rows(shared / "cases") if shared else ():
        if not row.is_fixed:
            yield f"case `{row.name}`", Bug(row.plan, row.anomaly, (row.durability,))


def runs_on_graph(testbed: Testbed, runner: Runner, bug: Bug, seed: int) -> float:
    evaluator = GraphEvaluator(testbed, runner, bug.plan)
    run, runs, hits = evaluator.run, itertools.count(1), []

    def run_until_found(schedule):
        played, findings = run(schedule)
        number = next(runs)
        if any(bug.anomaly in (None, finding.anomaly) for finding in findings):
            hits.append(number)
            raise Stopped
        return played, []

    evaluator.run = run_until_found
    limits = Limits(seed, None, RUNS_MAX, durabilities=bug.durabilities)
    Campaign(evaluator, limits, lambda event: None).run()
    return hits[0] if hits else math.inf


def median(runs: Callable[[int], float], seeds: int) -> float:
    found: list[float] = []
    for seed in range(1, seeds + 1):
        found.append(runs(seed))
        if found.count(math.inf) > seeds // 2:  # The median is settled.
            return math.inf
    return statistics.median(found)


def compare(testbed: Testbed, shared: Path | None, seeds: int, only: str) -> None:
    medians = []
    print("| Bug | Runs |\n|---|---|")
    for name, bug in graph_bugs(shared):
        if fnmatch(name, only):
            with testbed.runner(bug.plan) as runner:
                runs = median(partial(runs_on_graph, testbed, runner, bug), seeds)
            print(f"| {name} | {f'{runs:g}' if runs < math.inf else f'> {RUNS_MAX}'} |", flush=True)
            medians.append(min(runs, RUNS_MAX))
    print(f"| Geometric mean, a miss as {RUNS_MAX} | {statistics.geometric_mean(medians):.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", default="*", metavar="GLOB")
    given = parser.parse_args()
    with suppress(KeyboardInterrupt):
        in_testbed(None, lambda testbed: compare(testbed, given.shared, given.seeds, given.only))
