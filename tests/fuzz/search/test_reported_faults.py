"""Each kind of fault from LangGraph's bug reports is found from the app alone."""

from dataclasses import replace
from importlib.metadata import version

import pytest
from packaging.version import Version

from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.testbed import Stopped
from thawline.fuzz.search.campaign import Campaign
from thawline.fuzz.search.evaluator import GraphEvaluator

IS_OLD = Version(version("langgraph")) < Version("1.3")
TWO_PRICES = {"saver": "postgres-shallow-async", "inputs": ({"topic": "a"}, {"topic": "b"})}


def finds(testbed, graph, faults, anomaly, runs, durability="async", **changes):
    """Searches for that anomaly alone, so that no time goes on shrinking others."""
    target = Target(f"faulty.py:{graph}", inputs=({"topic": "tea"},), answers=("yes", "no"))
    target = replace(target, effects=("faulty.py:act",), **changes)
    plan = Plan(target, faults=faults)
    with testbed.runner(plan) as runner:
        evaluator = GraphEvaluator(testbed, runner, plan)
        run, seen = evaluator.run, []

        def run_until_seen(schedule):
            played, findings = run(schedule)
            seen.extend(finding for finding in findings if finding.anomaly == anomaly)
            if seen:
                raise Stopped
            return played, []

        evaluator.run = run_until_seen
        Campaign(evaluator, Limits(1, None, runs, durabilities=(durability,)), lambda e: 0).run()
    return bool(seen)


@pytest.mark.usefixtures("check")
@pytest.mark.parametrize(
    ("graph", "faults", "anomaly", "more"),
    [
        ("two_questions", ("retry",), "misrouted-answer", {}),
        ("approval", ("edit",), "misrouted-answer", {}),
        ("approval", ("clock-skew",), "lost-write", {}),
        ("no_questions", ("overlap", "edit"), "broken-lineage", {}),
        ("topic_trail", ("crash",), "state-mismatch", {}),
        ("effect_in_router", ("effect-error",), "lost-effect", {}),
        ("steps_in_subgraph", ("edit",), "duplicate-effect", {}),
        ("delta_choice", ("overlap",), "state-mismatch", {}),
        ("no_questions", ("overlap", "cancel"), "lost-write", TWO_PRICES | {"durability": "exit"}),
        ("effect_before_question", (), "duplicate-effect", {}),
    ],
)
def test_a_present_fault_is_found(testbed, graph, faults, anomaly, more):
    assert finds(testbed, graph, faults, anomaly, runs=300, **more)


@pytest.mark.usefixtures("check")
@pytest.mark.parametrize(
    ("graph", "faults", "anomaly"),
    [
        ("parallel_in_subgraph", (), "misrouted-answer"),
        ("delta_trail", ("edit",), "broken-lineage"),
        ("two_questions", (), "state-mismatch"),
    ],
)
def test_a_fixed_fault_is_found_only_on_the_old_langgraph(testbed, graph, faults, anomaly):
    assert finds(testbed, graph, faults, anomaly, runs=200 if IS_OLD else 25) == IS_OLD
