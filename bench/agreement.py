"""Do the graph model and LangGraph agree on generated programs, with no fault at all?

Each distinct program runs through the engine on Postgres, under a drawn durability, call style
and serial caller. Where it has work that could go in another order, it runs once more with some
of that work delayed. The exit code is 1 if a finding fits no known issue, or a run is not judged.

Usage: python bench/agreement.py [--programs 2000] [--skip 0] [--seed 0] [--corpus DIR]
"""

import argparse
import itertools
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import hypothesis

from thawline.fuzz.apps.known_issues import Situation, explain
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.cases.store import write_case
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import GENERATED, Target
from thawline.fuzz.driver.testbed import Stopped, Testbed, in_testbed
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.models.anomalies import Finding
from thawline.models.apps.catalog import generated_app
from thawline.models.checks.facts import Facts
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.graph.program import Program
from thawline.models.graph.program_json import to_json
from thawline.models.history import TaskStarted
from thawline.models.moves import (
    DURABILITIES,
    Continue,
    Disturb,
    Invoke,
    Move,
    Reply,
    Resume,
    Schedule,
    Setup,
)
from thawline.models.reference import Answers, Input, Proceed, Script
from thawline.models.run import Run
from thawline.strategies.programs import programs

PLAN = Plan(Target(GENERATED), faults=())
BATCH = 250
CALLS_MAX = 12
DELAYS_MAX = 3
UNATTRIBUTED = "UNATTRIBUTED"


def distinct_programs(seed: int) -> Iterator[Program]:
    seen: set[Program] = set()
    for batch in itertools.count():
        for program in draw_programs(f"{seed} {batch}"):
            if program not in seen:
                seen.add(program)
                yield program


def draw_programs(seed: str) -> list[Program]:
    drawn: list[Program] = []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=BATCH,
        derandomize=False,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(programs())
    def note(program: Program) -> None:
        drawn.append(program)

    note()
    return drawn


def draw_calls(setup: Setup, luck: random.Random) -> tuple[Move, ...]:
    """One caller, who answers singly or together, bare or by id, on either worker."""
    app = generated_app(setup.program)
    script: Script = ()
    moves: list[Move] = []
    bare = luck.random() < 0.3
    turns = iter(enumerate(app.inputs))
    for call in range(1, CALLS_MAX + 1):
        worker = luck.choice("AB") if script else "A"
        outcome = app.reference.outcome(script) if script else None
        if outcome is None or outcome.finished:
            if (turn := next(turns, None)) is None:
                break
            script += (Input(*turn),)
            moves.append(Invoke(call, worker, turn[0]))
        elif outcome.pending:
            chosen = luck.sample(outcome.pending, luck.randint(1, len(outcome.pending)))
            given = tuple((each, luck.choice(app.answers(each.payload))) for each in chosen)
            replies = tuple(Reply(each.task.path, each.payload, answer) for each, answer in given)
            script += (Answers(given),)
            moves.append(Resume(call, worker, replies, not bare or len(outcome.pending) > 1))
        else:
            script += (Proceed(),)
            moves.append(Continue(call, worker))
    return tuple(moves)


def runs_of(
    evaluator: GraphEvaluator, setup: Setup, luck: random.Random
) -> Iterator[tuple[Run, list[Finding]]]:
    """The first run stops drawing at one call, whose gates it thereby learns for the second."""
    calls = draw_calls(setup, luck)
    cut = luck.randint(1, len(calls))
    played, findings = evaluator.run(Schedule(setup, calls[:cut]))
    yield played, findings
    gates = [gate for view in played.views[:1] for gate in view.upcoming if gate.contested]
    chosen = luck.sample(gates, min(len(gates), luck.randint(1, DELAYS_MAX)))
    delays = [Disturb("delay", gate.label) for gate in gates if gate in chosen]
    if delays or cut < len(calls):
        yield evaluator.run(Schedule(setup, (*calls[:cut], *delays, *calls[cut:])))


def compare_starts(setup: Setup, played: Run) -> list[Finding]:
    """Stricter than any contract: each task has the model's name, and starts as often."""
    facts = Facts(played.history)
    legal = LegalOutcomes(facts, generated_app(setup.program).reference)
    expected = Counter(next(legal.before(len(played.history.events))).outcome.executions)
    observed = Counter(event.task for _, event in facts.each(TaskStarted))
    if observed == expected:
        return []
    cause = "some start too often" if observed > expected else "they differ from the model's"
    extra, missing = observed - expected, expected - observed
    return [Finding("state-mismatch", "tasks", cause, f"also {missing}", f"also {extra}")]


def measure(testbed: Testbed, count: int, skip: int, seed: int, corpus: Path) -> bool:
    began = time.monotonic()
    disagreeing: defaultdict[str, set[int]] = defaultdict(set)
    tally: Counter[str] = Counter()
    done = skip
    with testbed.runner(PLAN) as runner, suppress(Stopped):
        evaluator = GraphEvaluator(testbed, runner, PLAN)
        for number, program in itertools.islice(enumerate(distinct_programs(seed), 1), skip, count):
            luck = random.Random(f"{seed} {number}")
            setup = Setup(luck.choice(DURABILITIES), luck.random() < 0.5, to_json(program))
            for played, findings in runs_of(evaluator, setup, luck):
                tally["reordered"] += any(isinstance(move, Disturb) for move in played.moves)
                situation = Situation.of(setup, played.history)
                for finding in findings or compare_starts(setup, played):
                    issue = explain(finding.signature, situation)
                    disagreeing[issue.name if issue else UNATTRIBUTED].add(number)
                    if issue is None:
                        path = corpus / f"agreement-{seed}-{number}-{tally['cases']}.json"
                        tally["cases"] += 1
                        case = record_case(PLAN, setup, played, finding)
                        write_case(path, replace(case, shrunk=False))
                        print(f"{path}: {': '.join(finding.signature)}", flush=True)
            done = number
            if number % 100 == 0:
                print(f"{number} programs, {time.monotonic() - began:.0f} s", flush=True)
    agreeing = len(set(range(skip + 1, done + 1)).difference(*disagreeing.values()))
    print(
        f"langgraph {version('langgraph')}, seed {seed}: {done - skip} distinct programs"
        f" in {evaluator.runs} runs ({tally['reordered']} reordered),"
        f" {time.monotonic() - began:.0f} s\n{agreeing:6} programs agree"
    )
    for name, numbers in sorted(disagreeing.items(), key=lambda item: -len(item[1])):
        print(f"{len(numbers):6} {name}")
    for reason, runs in evaluator.unknowns.items():
        print(f"{runs:6} runs not fully judged: {reason}")
    return done == count and UNATTRIBUTED not in disagreeing and not evaluator.unknowns


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--programs", type=int, default=2000)
    parser.add_argument("--skip", type=int, default=0, help="go on after this many programs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--corpus", type=Path, default=Path(".thawline"), help="for cases that fit no known issue"
    )
    given = parser.parse_args()
    agreed = in_testbed(
        None, lambda testbed: measure(testbed, given.programs, given.skip, given.seed, given.corpus)
    )
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
