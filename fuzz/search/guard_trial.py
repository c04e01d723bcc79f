"""Replays a failing case behind the shipped guards, to learn which one stops it."""

from dataclasses import replace
from functools import partial

from thawline.fuzz.cases.case import GraphCase
from thawline.fuzz.config.guards import candidates
from thawline.fuzz.driver.testbed import Stopped
from thawline.fuzz.errors import Inconclusive, UsageError
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.models.history import EffectRan
from thawline.models.moves import Disturb
from thawline.models.run import Run

_NO_CURE = ("lost-effect", "stuck-thread", "unexpected-error")


def with_guard_tried(evaluator: GraphEvaluator, case: GraphCase) -> GraphCase:
    """As it is if no guard can be put round its calls, or if time runs out first."""
    if case.finding is None or case.target.has_handlers or evaluator.runner.ready.is_javascript:
        return case
    guards = candidates(case.target.guard, case.faults, case.needs.pgbouncer, case.finding.anomaly)
    try:
        return replace(case, stopped_by=next(filter(partial(_stops, evaluator, case), guards), ""))
    except Stopped:  # The finding must still be reported. The search stops at its next run.
        return case


def _stops(evaluator: GraphEvaluator, case: GraphCase, guard: str) -> bool:
    assert case.finding is not None
    schedule = replace(case.schedule, setup=replace(case.schedule.setup, guard=guard))
    try:
        played, judgement = evaluator.play_and_judge(schedule)
    except (UsageError, Inconclusive):  # It does not go with this saver, or this LangGraph.
        return False
    if any(one.anomaly in (case.finding.anomaly, *_NO_CURE) for one in judgement.findings):
        return False
    # A run that the fault missed, or that never got to the effect, shows nothing.
    struck = [move for move in case.moves if isinstance(move, Disturb)][:1]
    lacks_effect = case.finding.anomaly == "duplicate-effect" and not _has_effect(played)
    return all(move in played.moves for move in struck) and not lacks_effect


def _has_effect(played: Run) -> bool:
    return any(isinstance(event, EffectRan) for event in played.history.events)
