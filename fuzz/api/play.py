"""Makes exactly the moves of a hand-written schedule, and judges that one run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from thawline.fuzz.api.running import run_in_testbed
from thawline.fuzz.api.schedule import Schedule
from thawline.fuzz.api.search import read_options
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.cases.store import path_for
from thawline.fuzz.cases.validation import check_conversation
from thawline.fuzz.config import javascript
from thawline.fuzz.config.installed import require_faults
from thawline.fuzz.config.limits import DEFAULT_SECONDS
from thawline.fuzz.config.options import SearchOptions
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import GENERATED, Target, default_durabilities
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.errors import Inconclusive, UsageError
from thawline.fuzz.events import Emit, Finished, Found
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.guard_trial import with_guard_tried
from thawline.models import moves
from thawline.models.faults import DISTURBANCES, needs_async
from thawline.models.graph.program_json import from_json


def play(
    target: Target, setup: moves.Setup, schedule: Schedule, show: Emit, **given: Any
) -> Finished:
    options, reports = read_options(given)
    for name in ("baseline", "jobs", "shard", "cluster", "exhaustive"):
        if getattr(options, name) != getattr(SearchOptions(), name):
            raise UsageError(f"{name} is for a search, and does not go with a schedule")
    plan = options.plan(target)
    limits = options.limits(DEFAULT_SECONDS, default_durabilities(target.app))
    if target.app == GENERATED:
        try:
            from_json(setup.program)
        except ValueError as error:
            raise UsageError(f"program: {error}") from None
    check_conversation(setup.conversation)
    setup = replace(setup, durability=limits.durabilities[0])

    def work(testbed: Testbed, emit: Emit) -> Finished:
        return testbed.without_secrets(
            lambda tell: _play(testbed, plan, setup, schedule, limits.corpus, tell), emit
        )

    return run_in_testbed(work, options.dsn, show, reports)


def _play(
    testbed: Testbed, plan: Plan, setup: moves.Setup, schedule: Schedule, corpus: Path, emit: Emit
) -> Finished:
    # Some faults change how the thread is read and called, so they are on only when wanted.
    offered = javascript.faults_for(plan.target.app)
    faults = (fault for fault in offered if setup.use_async or not needs_async([fault]))
    unwanted = {"edit", "preempt"} - schedule._costly
    plan = replace(plan, faults=tuple(fault for fault in faults if fault not in unwanted))
    require_faults(schedule._costly)
    try:
        with testbed.runner(plan) as runner:
            evaluator = GraphEvaluator(testbed, runner, plan)
            setup = evaluator.fitted(setup)
            played, findings = evaluator.run(_resolved(evaluator, setup, schedule))
            cases = [
                with_guard_tried(evaluator, record_case(plan, setup, played, one))
                for one in findings
            ]
    except Inconclusive as doubt:
        return Finished("inconclusive", str(doubt))
    found = []
    for case in map(testbed.secrets.withhold, cases):
        found.append(Found(case, path_for(corpus, case)))
        emit(found[-1])
    return Finished(
        "fail" if found else "pass", runs=1, distinct_schedules=1, findings=tuple(found)
    )


def _resolved(evaluator: GraphEvaluator, setup: moves.Setup, schedule: Schedule) -> moves.Schedule:
    """A move that does not apply is an error here, or a test would pass without testing it."""
    summary = evaluator.visit(moves.Schedule(setup))
    for number, step in enumerate(schedule._steps, start=1):
        try:
            if summary.view is None:
                raise UsageError("the run broke off before it")
            move = step(summary.view)
            made = (*summary.schedule.moves, move)
            summary = evaluator.visit(moves.Schedule(setup, made))
            if summary.schedule.moves != made:
                hint = " (it needs use_async=True)" * (
                    move.do in DISTURBANCES and DISTURBANCES[move.do].needs_async
                )
                raise UsageError(f"`{move.do}` does not apply there{hint}")
        except UsageError as error:
            raise UsageError(f"move {number} of the schedule: {error}") from None
    return summary.schedule
