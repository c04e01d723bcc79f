import math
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


TWO_QUESTIONS = """
import fcntl
from contextlib import contextmanager

import psycopg
import thawline
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

def first(state): return {"first": interrupt("first?")}
def second(state): return {"second": interrupt("second?")}
graph = StateGraph(dict).add_sequence([first, second]).add_edge(START, "first").compile()

@contextmanager
def file_lock(dsn):
    with open(__file__) as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield

@contextmanager
def session_lock(dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        if not connection.execute("SELECT pg_try_advisory_lock(1)").fetchone()[0]:
            raise BlockingIOError
        yield

def behind(lock):
    def invoke(input, config, dsn):
        with lock(dsn):
            graph.invoke(input, config)
    def resume(answer, config, dsn):
        invoke(Command(resume=answer), config, dsn)
    return thawline.Handlers(invoke=invoke, resume=resume, refusals=(BlockingIOError,))

behind_file, behind_session = behind(file_lock), behind(session_lock)
"""


@pytest.fixture
def two_questions(tmp_path):
    (file := tmp_path / "two_questions.py").write_text(TWO_QUESTIONS)
    return Target(f"{file}:graph", inputs=({"topic": "tea"},), answers=("yes",))


@pytest.mark.parametrize("handlers", ["behind_file", "behind_session"])
def test_a_lock_that_is_freed_without_a_gate_loses_no_outcome(workers, two_questions, handlers):
    target = replace(two_questions, handlers=two_questions.app.replace(":graph", f":{handlers}"))
    (whole, _), (reduced, _) = (
        outcomes(workers.evaluator(Plan(target)), Bounds(calls=3, preemptions=1), way)
        for way in (False, True)
    )
    assert reduced == whole and len(whole) > 2


def test_what_was_skipped_is_tried_once_the_app_turns_out_to_use_files(workers, monkeypatch):
    def tried(from_run):
        evaluator, made = workers.evaluator(Plan(Target("approval"))), set()

        def on_run(played, summary):
            made.add(played.fingerprint)
            monkeypatch.setattr(evaluator.runner.pool, "locks_files", len(made) >= from_run)

        monkeypatch.setattr(evaluator.runner.pool, "locks_files", False)
        evaluator.on_run = on_run
        list(Enumeration(evaluator, [Setup()], SMALL))
        return made

    never = tried(math.inf)
    assert never < tried(1) <= tried(len(never))


def test_a_question_that_was_streamed_is_answered_while_its_call_is_held(workers, two_questions):
    evaluator = workers.evaluator(Plan(replace(two_questions, stream=True)))
    tried = [one.schedule.moves for one in Enumeration(evaluator, [Setup(use_async=True)], SMALL)]
    held_at = {moves[1].at for moves in tried if [m.do for m in moves[1:]] == ["freeze", "resume"]}
    assert any(label.startswith("chunk") for label in held_at)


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
    assert (sleep_set.reuse(later) is not None) == sleeps_on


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
    rules = Conflicts(is_stock_saver=True, uses_files=False)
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
