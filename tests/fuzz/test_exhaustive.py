import pytest

from support.enumerating import outcomes
from thawline.fuzz.errors import UsageError
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.campaign import fuzz
from thawline.fuzz.search.exhaustive import Bounds, Enumeration, parse_bounds
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target
from thawline.models.commuting import Touch, commutes, leaves_no_trace, touched_by
from thawline.models.moves import Resume, Setup

SMALL = Bounds(calls=2, preemptions=1)


@pytest.mark.parametrize("guard", ["none", "advisory-lock"])
def test_the_reduced_search_reaches_the_outcomes_of_the_whole_one(bench, guard):
    plan = Plan(Target("approval", guard))
    (whole, all_runs), (reduced, runs) = (
        outcomes(bench.explorer(plan), SMALL, way) for way in (False, True)
    )
    assert reduced == whole and len(whole) > 2
    assert runs < all_runs


@pytest.mark.parametrize(
    ("guard", "runs", "verdict", "exhausted"),
    [
        ("advisory-lock", None, "pass", True),
        ("advisory-lock", 3, "inconclusive", False),
        ("none", None, "fail", False),
    ],
)
def test_only_a_finished_search_is_exhausted(lab, guard, runs, verdict, exhausted):
    budget = Budget(1, None, runs, findings=1, durabilities=("async",), bounds=SMALL)
    end = fuzz(lab, Plan(Target("approval", guard)), budget, lambda event: None)
    assert (end.verdict, end.exhausted) == (verdict, exhausted)
    assert ("before the bounds" in end.reason) == (not exhausted)


@pytest.mark.parametrize(("preemptions", "workers"), [(0, {"A"}), (1, {"A", "B"})])
def test_a_lone_call_reaches_the_other_worker_for_one_preemption(bench, preemptions, workers):
    bounds = Bounds(callers=1, calls=2, preemptions=preemptions)
    verdicts = Enumeration(bench.explorer(Plan(Target("approval"))), [Setup()], bounds)
    moves = [move for verdict in verdicts for move in verdict.schedule.moves]
    assert {move.worker for move in moves if isinstance(move, Resume)} == workers


def test_a_step_commutes_only_with_what_cannot_see_it():
    write = "sql COMMIT in put (step 1)"
    waiting = touched_by(["sql SELECT pg_advisory_lock"])
    reading = touched_by(["get_tuple", "sql SELECT checkpoints in get_tuple"])
    assert commutes(write, "reply", waiting) and not commutes(write, "reply", reading)
    assert not commutes("sql SELECT pg_advisory_unlock", "reply", waiting)
    assert not commutes("node pay (step 1)", "reply", Touch.WRITES_CHECKPOINTS)
    assert leaves_no_trace("put (step 1)", "sql INSERT checkpoints in put (step 1)")
    assert not leaves_no_trace(write, "reply")


@pytest.mark.parametrize("text", ["", "callers=3", "calls=0", "depth=2", "faults=-1"])
def test_wrong_bounds_are_refused(text):
    with pytest.raises(UsageError, match="--bounds"):
        parse_bounds(text)
