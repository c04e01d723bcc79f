"""Searches each graph of a project in turn, and gives one verdict."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.coverage.graph import Coverage, Goal, Untested
from thawline.fuzz.coverage.races import set_apart
from thawline.fuzz.errors import UsageError
from thawline.fuzz.events import Emit, Finished, Notice, SearchEvent, verdict_of
from thawline.fuzz.words import counted


def search_each(
    plans: Sequence[Plan], limits: Limits, search: Callable[[Plan, Limits, Emit], None], emit: Emit
) -> Finished:
    """They share the time, unless it is the default. One that cannot run does not stop the rest."""
    if limits.seconds is not None and not limits.is_default:
        limits = replace(limits, seconds=limits.seconds / len(plans))
    ends: dict[str, Finished] = {}
    for plan in plans:
        new = sum(not found.known for end in ends.values() for found in end.findings)
        if new >= (limits.findings or math.inf) or any(end.interrupted for end in ends.values()):
            break
        name = plan.target.app.rpartition(":")[2]

        def hear(event: SearchEvent, name: str = name) -> None:
            ends.update({name: event}) if isinstance(event, Finished) else emit(event)

        try:
            search(plan, replace(limits, findings=limits.findings and limits.findings - new), hear)
        except UsageError as error:
            ends[name] = Finished("inconclusive", str(error))
        emit(Notice(f"{name}: {_outcome(ends[name])}"))
    if not any(end.is_search for end in ends.values()):
        raise UsageError(next(iter(ends.values())).reason)
    return _together(ends, limits)


def _outcome(end: Finished) -> str:
    counts = f"{counted(len(end.findings), 'finding')} in {counted(end.runs, 'run')}"
    return f"{end.verdict.upper()}, with {counts}" + f"; {end.reason}" * bool(end.reason)


def _together(ends: dict[str, Finished], limits: Limits) -> Finished:
    coverage, unknowns = Coverage(), Counter[str]()
    seconds, failures = 0.0, list[float]()
    for name, end in ends.items():
        if end.first_failure_seconds is not None:
            failures.append(seconds + end.first_failure_seconds)
        seconds += end.seconds
        coverage.merge(_of_graph(name, end))
        unknowns.update(end.unknowns)
    findings = tuple(found for end in ends.values() for found in end.findings)
    doubts = (
        f"{name}: {end.reason}" for name, end in ends.items() if end.verdict == "inconclusive"
    )
    verdict = verdict_of(findings, doubt := next(doubts, ""))
    return Finished(
        verdict,
        doubt * (verdict == "inconclusive"),
        limits.seed,
        sum(end.runs for end in ends.values()),
        sum(end.distinct_schedules for end in ends.values()),
        seconds,
        min(failures, default=None),
        findings=findings,
        replays=tuple(one for end in ends.values() for one in end.replays),
        coverage=coverage,
        unknowns=dict(unknowns),
        shard=limits.shard.label,
        interrupted=any(end.interrupted for end in ends.values()),
        exhausted=all(end.exhausted for end in ends.values()),
    )


def _of_graph(name: str, end: Finished) -> Coverage:
    """What one graph has tested must not excuse another."""

    def placed(goal: Goal) -> Goal:
        return replace(goal, place=f"{name} {goal.place}".strip())

    own = end.coverage or Coverage()
    coverage = replace(own, tested=set(map(placed, own.tested)), _wanted={})
    coverage.race_marks = set_apart(own.race_marks, name)
    for one in own.untested if end.coverage else [Untested(Goal("search", name), end.reason)]:
        coverage.want(replace(one, goal=placed(one.goal), why=f"in {name}, {one.why}"))
    return coverage
