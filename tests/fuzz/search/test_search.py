import pytest

from support.runs import planted
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.search.campaign import fuzz
from thawline.models.moves import Resume

RUNS_MAX = 400


@pytest.fixture(autouse=True)
def no_earlier_cases(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def search(testbed, plan, **limits):
    return fuzz(testbed, plan, Limits(seed=2, seconds=None, **limits), lambda event: None)


def anomalies(end):
    return {found.case.finding.anomaly for found in end.findings}


def test_the_double_deletion_is_found_and_shrunk_to_two_resumes(testbed):
    end = search(testbed, Plan(Target("approval"), "at-most-once"), runs=RUNS_MAX, findings=1)
    case = end.findings[0].case
    assert (case.finding.anomaly, case.shrunk, case.faults) == (
        "duplicate-effect",
        True,
        ("overlap",),
    )
    assert sum(isinstance(move, Resume) for move in case.moves) == 2
    assert len(case.moves) <= 6
    # The opening finds it in its plainest form, so no other race is worth a run.
    assert end.distinct_schedules <= 4


@pytest.mark.parametrize(
    ("app", "anomaly"),
    [
        ("form-conditional", "misrouted-answer"),
        ("form-while-true", "duplicate-effect"),
        ("form-effect-between", "duplicate-effect"),
    ],
)
def test_a_broken_form_fails_with_no_fault(testbed, app, anomaly):
    assert anomalies(search(testbed, Plan(Target(app), faults=()), runs=RUNS_MAX, findings=1)) == {
        anomaly
    }


@pytest.mark.parametrize(
    "plan",
    [
        Plan(Target("form"), faults=()),
        Plan(Target("parallel-approvals"), faults=()),
        Plan(Target("approval", "claim"), "at-most-once"),
    ],
    ids=lambda plan: plan.target.app,
)
def test_a_sound_app_passes(testbed, plan):
    end = search(testbed, plan, runs=15)
    assert (end.verdict, end.runs) == ("pass", 15)


def test_no_run_is_inconclusive(testbed):
    end = search(testbed, Plan(Target("approval")), runs=0)
    assert (end.verdict, end.reason) == ("inconclusive", "no schedule ran to its end")


def test_runs_that_reach_no_node_are_inconclusive(testbed):
    plan = Plan(Target("approval", planted("RefusesEverything")), "at-most-once")
    end = search(testbed, plan, runs=3)
    assert (end.verdict, end.reason) == ("inconclusive", "no call reached a node of the graph")
