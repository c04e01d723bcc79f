from dataclasses import replace

import pytest

from support.enumerating import outcomes
from thawline.fuzz.config.limits import Bounds, Limits
from thawline.fuzz.config.parsing import parse_bounds
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.errors import UsageError
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.campaign import fuzz
from thawline.fuzz.search.sources.exhaustive import Enumeration
from thawline.fuzz.search.sources.sleep_set import SleepSet
from thawline.models.commuting import Conflicts, commute
from thawline.models.gates import Gate
from thawline.models.moves import Continue, Disturb, Invoke, Resume, Schedule, Setup, Thaw

SMALL = Bounds(calls=2, preemptions=1)


@pytest.mark.parametrize("guard", ["none", "advisory-lock"])
def test_the_reduced_search_reaches_the_outcomes_of_the_whole_one(workers, guard):
    plan = Plan(Target("approval", guard))
    (whole, all_runs), (reduced, runs) = (
        outcomes(workers.evaluator(plan), SMALL, way) for way in (False, True)
    )
    assert reduced == whole and len(whole) > 2
    assert runs < all_runs


@pytest.mark.parametrize("guard", ["none", "advisory-lock"])
def test_a_skipped_schedule_shows_what_a_run_of_it_would(workers, guard):
    evaluator = workers.evaluator(Plan(Target("approval", guard)))
    everything = Enumeration(evaluator, [Setup()], Bounds(calls=2, preemptions=2))
    skipped = [one for one in everything if not evaluator.cache.knows(one.schedule)]

    def shown(summary):
        gates = [gate.label for gate in summary.view.upcoming]
        view = summary.view._replace(upcoming=gates, if_frozen=None)
        return summary.schedule, view, summary.signatures

    assert len(skipped) > 20
    for summary in skipped[:: len(skipped) // 40 + 1]:
        assert shown(summary) == shown(evaluator.visit(summary.schedule))


@pytest.mark.parametrize(("verb", "sleeps_on"), [("pg_advisory_unlock", False), (None, True)])
def test_to_free_a_lock_wakes_the_schedules_in_which_a_call_waits_for_it(verb, sleeps_on):
    lock, reply = Gate("sql", "SELECT", "pg_advisory_lock"), Gate("reply")
    step = Gate("sql", "SELECT", verb) if verb else Gate("node", task="pay")
    before = (Invoke(1, "A"), Disturb("freeze", "get_tuple"), Continue(2, "B"), Thaw(1))
    frozen = Schedule(Setup(), (*before, Disturb("freeze", step.label)))
    trace = ((1, lock), (2, lock), (1, Gate("saver", "get_tuple")), (1, step), (1, reply))
    run = RunSummary(frozen, (Thaw(1), Thaw(2)), (), frozenset(), 0, None)
    sleep_set = SleepSet(Conflicts(True, False), Schedule(Setup(), before))
    sleep_set.move_on(None, step)
    sleep_set.add(frozen, replace(run, trace=(*trace, (2, reply)), starts={1: 0, 2: 1}))
    sleep_set.move_on(step, reply)
    later = Schedule(Setup(), (*before, Disturb("freeze", "reply")))
    assert (sleep_set.stand_in(later) is not None) == sleeps_on


@pytest.mark.parametrize(
    ("guard", "runs", "verdict", "exhausted"),
    [
        ("advisory-lock", None, "pass", True),
        ("advisory-lock", 3, "inconclusive", False),
        ("none", None, "fail", False),
    ],
)
def test_only_a_finished_search_is_exhausted(testbed, guard, runs, verdict, exhausted):
    limits = Limits(1, None, runs, findings=1, durabilities=("async",), bounds=SMALL)
    end = fuzz(testbed, Plan(Target("approval", guard)), limits, lambda event: None)
    assert (end.verdict, end.exhausted) == (verdict, exhausted)
    assert ("before the bounds" in end.reason) == (not exhausted)


@pytest.mark.parametrize(("preemptions", "expected"), [(0, {"A"}), (1, {"A", "B"})])
def test_a_lone_call_reaches_the_other_worker_for_one_preemption(workers, preemptions, expected):
    bounds = Bounds(callers=1, calls=2, preemptions=preemptions)
    evaluator, moves = workers.evaluator(Plan(Target("approval"))), []
    evaluator.on_run = lambda played, summary: moves.extend(played.moves + played.ending)
    enumeration = Enumeration(evaluator, [Setup()], bounds)
    while enumeration.step():
        pass
    assert {move.worker for move in moves if isinstance(move, Resume)} == expected


def test_a_step_commutes_only_with_what_cannot_see_it():
    rules = Conflicts(is_stock_saver=True, writes_files=False)
    put, get = Gate("saver", "put", "checkpoints", True), Gate("saver", "get_tuple", "checkpoints")
    insert = Gate("sql", "INSERT", "checkpoints", True, within=put)
    commit, reply = Gate("sql", "COMMIT", writes=True, within=put), Gate("reply")
    waiting = rules.of_steps([Gate("sql", "SELECT", "pg_advisory_lock")])
    reading = rules.of_steps([get, Gate("sql", "SELECT", "checkpoints", within=get)])
    assert commute(rules.of_step(commit, reply), waiting)
    assert not commute(rules.of_step(commit, reply), reading)
    assert commute(rules.of_step(insert, commit), reading)
    assert not commute(Conflicts(False, False).of_step(insert, commit), reading)
    assert not commute(rules.of_step(Gate("sql", "SELECT", "pg_advisory_unlock"), reply), waiting)
    stamping = rules.of_step(Gate("node", task="pay", makes_id=True), reply)
    assert commute(stamping, reading) and not commute(stamping, stamping)
    assert not commute(rules.of_step(Gate("node"), reply), rules.of_steps(["same process"]))
    node, update = Gate("node"), Gate("sql", "UPDATE", "claims", True)
    assert not commute(rules.of_step(node, update), rules.of_steps([update]))
    assert not commute(rules.of_step(reply, Gate("effect")), reading)
    assert rules.leaves_no_trace(put, insert) and not rules.leaves_no_trace(commit, reply)


@pytest.mark.parametrize("text", ["", "callers=3", "calls=0", "depth=2", "faults=-1"])
def test_wrong_bounds_are_refused(text):
    with pytest.raises(UsageError, match="--bounds"):
        parse_bounds(text)
