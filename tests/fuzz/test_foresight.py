"""The explorer answers a lone freeze without running it, and must be right about it."""

from dataclasses import replace

import pytest

from support.runs import ASK, LAST_PUT, RACE, answer
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target
from thawline.models.moves import FAULTS, Disturb, Schedule, Setup, Thaw


@pytest.mark.parametrize(
    ("guard", "setup"),
    [("none", Setup()), ("none", Setup("exit", use_async=True)), ("once", Setup("sync"))],
)
def test_a_foreseen_freeze_is_what_a_run_gives(bench, guard, setup):
    plan = Plan(Target("approval", guard), faults=FAULTS)
    foreseeing, running = bench.explorer(plan), bench.explorer(plan)
    gates = foreseeing.visit(Schedule(setup, (ASK, answer(2)))).view.upcoming
    assert len(gates) > 5
    for gate in gates[:: 1 + len(gates) // 12]:
        frozen = Schedule(setup, (ASK, answer(2), Disturb("freeze", gate.label)))
        foreseen = foreseeing.visit(frozen)
        assert foreseen == replace(running.visit(frozen), futile=foreseen.futile)
    assert foreseeing.runs == 1 < running.runs


def test_a_foreseen_freeze_keeps_the_findings_of_the_run_that_it_repeats(bench):
    foreseeing, running = (bench.explorer(Plan(Target("approval"))) for _ in range(2))
    raced = (*RACE, Thaw(2))
    foreseeing.visit(Schedule(Setup(), raced))
    frozen = Schedule(Setup(), (*raced, Disturb("freeze", LAST_PUT)))
    assert foreseeing.visit(frozen) == running.visit(frozen)
    assert foreseeing.visit(frozen).signatures and foreseeing.runs == 1


def test_a_freeze_beside_another_call_is_run(bench):
    explorer = bench.explorer(Plan(Target("approval", "claim"), "at-most-once"))
    gate = explorer.visit(Schedule(Setup(), RACE)).view.upcoming[1]
    explorer.visit(Schedule(Setup(), (*RACE, Disturb("freeze", gate.label))))
    assert explorer.runs == 2
