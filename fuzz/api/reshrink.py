"""Shrinks a stored case again: time may have cut it short, or the app may have changed."""

from dataclasses import replace
from pathlib import Path

from thawline.fuzz.cases.case import GraphCase
from thawline.fuzz.config.paths import located
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.errors import Inconclusive
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.replay import replay_case
from thawline.fuzz.search.shrink.schedule import ScheduleShrinker


def reshrink(testbed: Testbed, path: Path, case: GraphCase) -> GraphCase:
    """Raises `Inconclusive` if the case no longer gives its finding."""
    return testbed.without_secrets(lambda emit: _reshrink(testbed, path, case), lambda event: None)


def _reshrink(testbed: Testbed, path: Path, case: GraphCase) -> GraphCase:
    assert case.finding is not None
    signature = case.finding.signature
    plan = replace(case.plan, target=located(case.target, path))
    with testbed.runner(plan) as runner:
        evaluator = GraphEvaluator(testbed, runner, plan)
        now = replay_case(evaluator, path, case).now
        if not (isinstance(now, GraphCase) and now.finding and now.finding.signature == signature):
            raise Inconclusive("it no longer gives its finding")
        schedule = now.schedule
        shrinker = ScheduleShrinker(
            evaluator, signature, evaluator.visit(schedule), [schedule.setup]
        )
        shrinker.shrink()
        if (shrunk := shrinker.case(is_shrunk=True)) is None:
            raise Inconclusive("its finding does not come every time")
    return replace(shrunk, target=case.target, note=case.note, needs=case.needs, seed=case.seed)
