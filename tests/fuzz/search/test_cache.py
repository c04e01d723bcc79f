"""The cache answers the oldest call's freeze without running it, and must be right about it."""

from dataclasses import replace

import pytest

from support.runs import ALL, ASK, LAST_PUT, RACE, answer
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.models.moves import Disturb, Schedule, Setup, Thaw


def counting(workers, plan):
    evaluator = workers.evaluator(plan)
    evaluator.ran = []
    evaluator.on_run = lambda played, verdict: evaluator.ran.append(verdict)
    return evaluator


@pytest.mark.parametrize(
    ("guard", "setup"),
    [("none", Setup()), ("none", Setup("exit", use_async=True)), ("once", Setup("sync"))],
)
def test_a_foreseen_freeze_is_what_a_run_gives(workers, guard, setup):
    plan = Plan(Target("approval", guard), faults=ALL)
    foreseeing, running = counting(workers, plan), workers.evaluator(plan)
    gates = foreseeing.visit(Schedule(setup, (ASK, answer(2)))).view.upcoming
    assert len(gates) > 5
    for gate in gates[:: 1 + len(gates) // 12]:
        frozen = Schedule(setup, (ASK, answer(2), Disturb("freeze", gate.label)))
        foreseen = foreseeing.visit(frozen)
        assert foreseen == replace(running.visit(frozen), futile=foreseen.futile)
    assert len(foreseeing.ran) == 1 < running.runs


def test_a_foreseen_freeze_keeps_the_findings_of_the_run_that_it_repeats(workers):
    foreseeing, running = (counting(workers, Plan(Target("approval"))) for _ in range(2))
    raced = (*RACE, Thaw(2))
    foreseeing.visit(Schedule(Setup(), raced))
    frozen = Schedule(Setup(), (*raced, Disturb("freeze", LAST_PUT)))
    assert foreseeing.visit(frozen) == running.visit(frozen)
    assert foreseeing.visit(frozen).signatures and len(foreseeing.ran) == 1


@pytest.mark.parametrize("worker", "AB")
@pytest.mark.parametrize("guard", ["none", "fence"])
def test_a_freeze_of_the_oldest_of_two_calls_is_what_a_run_gives(workers, guard, worker):
    plan = Plan(Target("approval", guard))
    foreseeing, running = counting(workers, plan), workers.evaluator(plan)
    running.cache.keep_traces()  # Which turns foresight off.
    both = (*RACE[:3], answer(3, worker), Disturb("freeze", "reply"), Thaw(2))
    gates = foreseeing.visit(Schedule(Setup(), both)).view.upcoming[1:]
    assert len(gates) > 5
    for gate in gates:
        frozen = Schedule(Setup(), (*both, Disturb("freeze", gate.label)))
        foreseen, ran = foreseeing.visit(frozen), running.visit(frozen)
        assert foreseen == replace(ran, futile=foreseen.futile, trace=(), view=foreseen.view)
        assert foreseeing.options(foreseen) == running.options(ran)
    assert len(foreseeing.ran) == 1 < running.runs


def test_a_freeze_beside_a_call_that_waits_on_a_row_is_run(workers):
    evaluator = counting(workers, Plan(Target("approval")))
    holding = Disturb("freeze", "sql COMMIT in put_writes of tools (step 2)")
    both = (ASK, answer(2), holding, answer(3, "B"), Disturb("freeze", LAST_PUT), Thaw(2))
    evaluator.visit(Schedule(Setup(), both))
    frozen = evaluator.visit(Schedule(Setup(), (*both, Disturb("freeze", LAST_PUT))))
    assert frozen.ending == (Thaw(3), Thaw(2)) and len(evaluator.ran) == 2


def test_a_freeze_beside_an_older_call_is_run(workers):
    evaluator = counting(workers, Plan(Target("approval", "claim"), "at-most-once"))
    gate = evaluator.visit(Schedule(Setup(), RACE)).view.upcoming[1]
    evaluator.visit(Schedule(Setup(), (*RACE, Disturb("freeze", gate.label))))
    assert len(evaluator.ran) == 2
